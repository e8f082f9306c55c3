use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: kuai::Allocator = kuai::Allocator;

fn main() -> ExitCode {
    // After a panic, on any thread, nothing more should run.
    let previous_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        previous_hook(panic);
        std::process::abort();
    }));
    match kuai::server::main() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("kuai: {error}");
            ExitCode::FAILURE
        }
    }
}
