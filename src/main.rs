fn main() -> std::process::ExitCode {
    sliceguard::run()
}
