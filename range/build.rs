fn main() {
    // The cases are embedded, which cargo cannot see by itself.
    println!("cargo::rerun-if-changed=cases");
}
