//! Turns on the model, and of the library's features only `serde`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(model)");
    println!("cargo::rustc-check-cfg=cfg(feature, values(any()))");
    println!("cargo::rustc-cfg=model");
    println!("cargo::rustc-cfg=feature=\"serde\"");
}
