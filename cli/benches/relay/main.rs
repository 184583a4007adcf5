//! The relay beside a floor: a bare server on the same HTTP library that sends the same bytes.
//!
//! `cargo bench -p flagkeel-cli [-- NAME...]`, on Linux, with the names that stand below. Each
//! server is a process with one worker thread, and this process is the load, on one thread.
//! `-- --edge PATH` compares with the Unleash Edge at that path instead, under `wrk`, and
//! `-- commands` times the program's other commands.

mod busy;
mod commands;
mod edge;
mod floor;
mod front;
mod load;
mod measures;
mod servers;
mod tls;
mod workload;

use std::env;

fn main() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let arguments = Vec::from_iter(env::args().skip(1).filter(|it| it != "--bench"));
    if let [role, folder] = &arguments[..]
        && role == "floor"
    {
        return floor::run(folder.as_ref());
    }
    if let [option, path] = &arguments[..]
        && option == "--edge"
    {
        return edge::compare(path.as_ref());
    }
    if arguments == ["commands"] {
        return commands::measure();
    }
    let is_wanted = |name: &str| arguments.is_empty() || arguments.iter().any(|it| it == name);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    println!("| Measure | Relay | Floor | Relay beside floor |\n|---|---|---|---|");
    runtime.unwrap().block_on(async {
        if is_wanted("updates") {
            measures::one_update().await;
        }
        if is_wanted("reconnects") {
            measures::reconnects().await;
        }
        if is_wanted("memory") {
            measures::memory().await;
        }
        if is_wanted("one-flag") {
            measures::one_flag().await;
        }
        if is_wanted("all-flags") {
            measures::all_flags().await;
        }
        if is_wanted("front") {
            front::changes().await;
            front::memory().await;
        }
        if is_wanted("slow-readers") {
            busy::slow_readers().await;
        }
        if is_wanted("encoding") {
            busy::encoding().await;
        }
        if is_wanted("neighbour") {
            busy::neighbour().await;
        }
        if is_wanted("unread-answers") {
            busy::unread_answers().await;
        }
    });
}
