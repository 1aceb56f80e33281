//! The source of `scripts/bench`, and its check of a topic.

mod avro_file;
mod columns;
mod messages;
#[path = "../../../tests/support/scripted/mod.rs"]
#[expect(dead_code, reason = "the benchmark scripts no faults")]
mod scripted;
mod source;
mod topic;
mod view;

use std::path::PathBuf;

use clap::Parser;

/// It makes the check of a large topic quicker, since librdkafka allocates for every record.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
enum Command {
    /// Serve one synthetic view under every name. Prints its URL, then answers each line of input with a tally.
    Source(view::Shape),
    /// Write the same view to an Avro file, and print its columns.
    Avro {
        #[command(flatten)]
        shape: view::Shape,
        path: PathBuf,
    },
    /// Print the number of cores, counted as viewtide counts them.
    Cores,
    /// Print the tally of a topic's committed records, from these offsets on.
    Tally {
        #[command(flatten)]
        topic: topic::Address,
        offsets: Vec<i64>,
        /// Also write the records to this file, for the floor.
        #[arg(long)]
        save: Option<PathBuf>,
    },
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Source(shape) => source::serve(shape),
        Command::Avro { shape, path } => avro_file::write(shape, &path),
        Command::Cores => {
            println!("{}", std::thread::available_parallelism()?);
            Ok(())
        }
        Command::Tally { topic, offsets, save } => topic::tally(&topic, &offsets, save.as_deref()),
    }
}
