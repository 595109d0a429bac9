fn main() {
    // The manifests are embedded as a directory, whose new files Cargo would not notice.
    println!("cargo::rerun-if-changed=capabilities");
}
