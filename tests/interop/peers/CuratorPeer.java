import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreMutex;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.framework.recipes.locks.Lease;
import org.apache.curator.framework.recipes.locks.Revoker;
import org.apache.curator.retry.RetryNTimes;

/** Curator's locks behind the line protocol of ../peer.rs. */
public class CuratorPeer {
    public static void main(String[] args) throws Exception {
        CuratorFramework client = CuratorFrameworkFactory.builder()
                .connectString(args[0])
                .retryPolicy(new RetryNTimes(10, 200))
                .defaultData("curator".getBytes(UTF_8))
                .build();
        client.start();
        client.blockUntilConnected();

        ServerSocket listener = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"));
        new Thread(() -> accept(listener, client)).start();
        System.out.println(listener.getLocalPort());
        System.in.transferTo(OutputStream.nullOutputStream());
        System.exit(0);
    }

    /** One thread per connection, because Curator's locks belong to the thread that took them. */
    static void accept(ServerSocket listener, CuratorFramework client) {
        try {
            Socket accepted = listener.accept();
            new Thread(() -> accept(listener, client)).start();
            try (accepted) {
                serve(accepted, client);
            }
        } catch (Exception error) {
            error.printStackTrace();
        }
    }

    static void serve(Socket socket, CuratorFramework client) throws Exception {
        var requests = new BufferedReader(new InputStreamReader(socket.getInputStream(), UTF_8));
        var replies = new PrintStream(socket.getOutputStream(), true, UTF_8);
        InterProcessLock lock = open(client, requests.readLine().split("\t"));
        Semaphore revocations = new Semaphore(0);
        for (String line; (line = requests.readLine()) != null; ) {
            replies.println(obey(client, lock, revocations, line.split("\t")));
        }
    }

    static InterProcessLock open(CuratorFramework client, String[] words) {
        String path = words[0];
        switch (words[1]) {
            case "InterProcessMutex":
                return new InterProcessMutex(client, path);
            case "readLock":
                return new InterProcessReadWriteLock(client, path).readLock();
            case "writeLock":
                return new InterProcessReadWriteLock(client, path).writeLock();
            case "InterProcessSemaphoreMutex":
                return new InterProcessSemaphoreMutex(client, path);
            case "InterProcessSemaphoreV2":
                return new Permit(new InterProcessSemaphoreV2(client, path, Integer.parseInt(words[2])));
            default:
                throw new IllegalArgumentException(words[1]);
        }
    }

    static boolean obey(CuratorFramework client, InterProcessLock lock, Semaphore revocations, String[] words)
            throws Exception {
        switch (words[0]) {
            case "try":
                return lock.acquire(0, TimeUnit.SECONDS);
            case "acquire":
                lock.acquire();
                return true;
            case "release":
                lock.release();
                return true;
            case "make-revocable":
                ((InterProcessMutex) lock).makeRevocable(revoked -> revocations.release());
                return true;
            case "await-revocation":
                revocations.acquire();
                return true;
            case "revoke-first":
                revokeFirst(client, (InterProcessMutex) lock);
                return true;
            case "increment":
                Path file = Path.of(words[1]);
                for (int left = Integer.parseInt(words[2]); left > 0; left--) {
                    lock.acquire();
                    int seen = Integer.parseInt(Files.readString(file));
                    Thread.sleep(2);
                    Files.writeString(file, Integer.toString(seen + 1));
                    lock.release();
                }
                return true;
            default:
                throw new IllegalArgumentException(words[0]);
        }
    }

    /** The code of docs/interop.md. A test checks that it is the same. */
    static void revokeFirst(CuratorFramework client, InterProcessMutex mutex) throws Exception {
        // Ask the holder, if there is one. This takes the node's path, not the lock's.
        for (String node : mutex.getParticipantNodes()) {
            if (node.matches(".*(-lock-|__READ__|__WRIT__)[0-9]{10}")) {
                Revoker.attemptRevoke(client, node);
                break;
            }
        }
    }

    /** One permit of a semaphore. */
    static class Permit implements InterProcessLock {
        final InterProcessSemaphoreV2 semaphore;
        Lease lease;

        Permit(InterProcessSemaphoreV2 semaphore) {
            this.semaphore = semaphore;
        }

        public void acquire() throws Exception {
            lease = semaphore.acquire();
        }

        public boolean acquire(long time, TimeUnit unit) throws Exception {
            lease = semaphore.acquire(time, unit);
            return lease != null;
        }

        public void release() throws Exception {
            lease.close();
            lease = null;
        }

        public boolean isAcquiredInThisProcess() {
            return lease != null;
        }
    }
}
