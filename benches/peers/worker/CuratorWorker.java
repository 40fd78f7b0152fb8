import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.framework.recipes.locks.Lease;
import org.apache.curator.retry.ExponentialBackoffRetry;

/** Curator as a contender. protocol.rs describes what it reads and prints. */
public final class CuratorWorker {
    private static final int PERMITS = 8;

    private final AtomicLong coldPaths = new AtomicLong();
    private final ExecutorService pool = Executors.newCachedThreadPool();
    private final CuratorFramework client;

    private CuratorWorker(String servers) throws InterruptedException {
        client = CuratorFrameworkFactory.builder()
                .connectString(servers)
                .retryPolicy(new ExponentialBackoffRetry(100, 3))
                .sessionTimeoutMs(30_000)
                // It would otherwise find the servers' own addresses and go around the proxy.
                .ensembleTracker(false)
                .build();
        client.start();
        client.blockUntilConnected();
    }

    public static void main(String[] arguments) {
        try {
            CuratorWorker worker = new CuratorWorker(arguments[0]);
            System.out.println("ready mutex keys counter rw semaphore cold");
            BufferedReader jobs = new BufferedReader(new InputStreamReader(System.in, UTF_8));
            for (String line = jobs.readLine(); line != null; line = jobs.readLine()) {
                System.out.println(worker.new Job(line.split(" ")).run());
            }
            System.exit(0);
        } catch (Exception error) {
            error.printStackTrace();
            System.exit(1);
        }
    }

    private static long compilingMillis() {
        return ManagementFactory.getCompilationMXBean().getTotalCompilationTime();
    }

    /**
     * One for each thread. Threads that share a Curator lock all wake and list the queue at every
     * release, which would make Curator several times slower than it need be.
     */
    private final class Lock {
        final InterProcessLock exclusive;
        final InterProcessLock usual;
        final InterProcessSemaphoreV2 semaphore;
        final String counter;
        final String coldPrefix;

        Lock(String workload, String path) {
            semaphore = workload.equals("semaphore") ? new InterProcessSemaphoreV2(client, path, PERMITS) : null;
            coldPrefix = workload.equals("cold") ? path + "/" + ProcessHandle.current().pid() + "-" : null;
            if (workload.equals("rw")) {
                InterProcessReadWriteLock pair = new InterProcessReadWriteLock(client, path);
                exclusive = pair.writeLock();
                usual = pair.readLock();
            } else {
                exclusive = new InterProcessMutex(client, path);
                usual = exclusive;
            }
            counter = workload.equals("counter") ? path + "-count" : null;
        }
    }

    private final class Job {
        final List<Lock> locks = new ArrayList<>();
        final Map<Long, Long> waits = new ConcurrentHashMap<>();
        final CountDownLatch start = new CountDownLatch(1);
        final long deadline;
        final long sectionNanos;

        Job(String[] words) {
            for (int word = 3; word < words.length; word++) {
                locks.add(new Lock(words[0], words[word]));
            }
            deadline = System.nanoTime() + 1000 * Long.parseLong(words[1]);
            sectionNanos = 1000 * Long.parseLong(words[2]);
        }

        String run() throws Exception {
            long compiled = compilingMillis();
            List<Future<Long>> threads = new ArrayList<>();
            while (threads.size() < locks.size()) {
                int thread = threads.size();
                threads.add(pool.submit(() -> repeat(thread)));
            }
            start.countDown();
            List<Long> turns = new ArrayList<>();
            for (Future<Long> thread : threads) {
                turns.add(thread.get());
            }
            String pairs = waits.entrySet().stream()
                    .map(wait -> "[" + wait.getKey() + "," + wait.getValue() + "]")
                    .collect(Collectors.joining(","));
            return "{\"turns\":" + turns + ",\"waits\":[" + pairs + "],\"compiling_ms\":"
                    + (compilingMillis() - compiled) + "}";
        }

        long repeat(int thread) throws Exception {
            start.await();
            long turns = 0;
            for (; deadline - System.nanoTime() > 0; turns++) {
                turn(locks.get(thread), (thread + turns) % 10 == 0);
            }
            return turns;
        }

        void turn(Lock lock, boolean exclusive) throws Exception {
            InterProcessLock side = exclusive ? lock.exclusive : lock.usual;
            long asked = System.nanoTime();
            if (lock.coldPrefix != null) {
                side = new InterProcessMutex(client, lock.coldPrefix + coldPaths.incrementAndGet());
            }
            Lease permit = null;
            if (lock.semaphore != null) {
                permit = lock.semaphore.acquire();
            } else {
                side.acquire();
            }
            long granted = System.nanoTime();
            try {
                while (System.nanoTime() - granted < sectionNanos) {
                    Thread.onSpinWait();
                }
                if (lock.counter != null) {
                    long count = Long.parseLong(new String(client.getData().forPath(lock.counter), UTF_8));
                    client.setData().forPath(lock.counter, String.valueOf(count + 1).getBytes(UTF_8));
                }
            } finally {
                if (permit != null) {
                    permit.close();
                } else {
                    side.release();
                }
            }
            // Six significant bits, as in histogram.rs.
            long wait = granted - asked;
            int shift = Math.max(0, 58 - Long.numberOfLeadingZeros(wait));
            waits.merge(wait >> shift << shift, 1L, Long::sum);
        }
    }
}
