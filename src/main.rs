fn main() -> std::process::ExitCode {
    keyway::main()
}
