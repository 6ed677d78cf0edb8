//! Functions that an external program answers.
//!
//! The program is started once for each core that needs it, and lives as long as the statement. For each row it reads
//! a line of arguments with tabs between them, and writes and flushes a line with the result. In both, `\N` is NULL,
//! and `\t`, `\n`, `\r` and `\\` stand for those characters.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel, sync_channel};
use std::time::Duration;

use skep_schemas::secrets::CLUSTER_SECRET;
use skep_schemas::{Error, HiveType, Result};

use crate::call::{Call, apply};
use crate::kernel::{Batch, Computed, raise};
use crate::registry::declare;
use crate::text::Printer;
use crate::{CallContext, Typed};

/// How long a program may take over one row.
const PATIENCE: Duration = Duration::from_secs(60);

declare! {
    /// A value as a result shows it, which for a nested one is JSON.
    scalar "printed" ("any value"), |c| {
        let (ty, zone) = (c.ty(0).clone(), c.ctx.zone);
        c.kernel(HiveType::String, move |b| {
            let column = b.expanded(0)?;
            let printer = Printer::new(&column, &ty, &zone).map_err(raise)?;
            b.text_by_row(|row, out| (!printer.is_null(row)).then(|| printer.write(row, out)))
        })
    };
    /// The answer of the program whose command's words are the first argument, with NULs between them.
    scalar "program" ("text command, text arguments..."), bind;
}

pub fn printed(value: Typed, ctx: &CallContext) -> Result<Typed> {
    apply("printed", [value], ctx)
}

/// A call whose STRING result comes from the program that `words` start.
pub fn program(words: &[String], arguments: Vec<Typed>, ctx: &CallContext) -> Result<Typed> {
    let arguments = arguments.into_iter().map(|argument| printed(argument, ctx));
    apply(
        "program",
        [Ok(Typed::string(words.join("\0")))].into_iter().chain(arguments).collect::<Result<Vec<_>>>()?,
        ctx,
    )
}

fn bind(c: Call) -> Result<Typed> {
    let located = |word: &str| crate::copy_of(Path::new(word)).display().to_string();
    let words: Vec<String> = c.constant_text(0).unwrap_or_default().split('\0').map(located).collect();
    let idle = Mutex::new(Vec::new());
    c.volatile().fallible(true).kernel(HiveType::String, move |b| {
        let waiting = idle.lock().ok().and_then(|mut idle| idle.pop());
        let running = waiting.map_or_else(|| Running::start(&words), Ok).map_err(raise)?;
        let answers = running.answer(b, &words[0])?;
        idle.lock().into_iter().zip([running]).for_each(|(mut idle, running)| idle.push(running));
        Ok(answers)
    })
}

/// Its pipes each have a thread, so that neither side can block the other.
struct Running {
    child: Child,
    questions: Sender<Vec<u8>>,
    answers: Receiver<Vec<u8>>,
}

impl Running {
    fn start(words: &[String]) -> Result<Self> {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env("PYTHONUNBUFFERED", "1").env_remove(CLUSTER_SECRET);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| Error::io("run", Path::new(&words[0]), cause))?;
        let ((questions, asked), (answered, answers)) = (channel::<Vec<u8>>(), sync_channel(1024));
        if let Some((mut stdin, stdout)) = child.stdin.take().zip(child.stdout.take()) {
            std::thread::spawn(move || asked.iter().try_for_each(|lines| stdin.write_all(&lines)));
            let lines = BufReader::new(stdout).split(b'\n');
            std::thread::spawn(move || lines.map_while(std::io::Result::ok).try_for_each(|line| answered.send(line)));
        }
        Ok(Self { child, questions, answers })
    }

    fn answer(&self, batch: &Batch, name: &str) -> Computed {
        let (arguments, mut lines) = (batch.readers::<&str>(1)?, Vec::new());
        for row in 0..batch.rows {
            for (index, argument) in arguments.iter().enumerate() {
                lines.extend((index > 0).then_some(b'\t'));
                escape(argument.get(row), &mut lines);
            }
            lines.push(b'\n');
        }
        // A program that has gone shows in its missing answers.
        let _ = self.questions.send(lines);
        let silence = |cause| match cause {
            RecvTimeoutError::Disconnected => Error::data(format!("{name} ended before it had answered every row")),
            RecvTimeoutError::Timeout => Error::data(format!("{name} gave no answer in {} s", PATIENCE.as_secs()))
                .hint("it must write one line for each that it reads, and flush it"),
        };
        let answers: Vec<_> = (0..batch.rows)
            .map(|_| self.answers.recv_timeout(PATIENCE))
            .collect::<Result<_, _>>()
            .map_err(silence)
            .map_err(raise)?;
        batch.text_by_row(|row, out| unescape(&String::from_utf8_lossy(&answers[row]), out))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

const ESCAPES: [(u8, u8); 4] = [(b'\t', b't'), (b'\n', b'n'), (b'\r', b'r'), (b'\\', b'\\')];

fn escape(value: Option<&str>, out: &mut Vec<u8>) {
    let Some(value) = value else { return out.extend(b"\\N") };
    for byte in value.bytes() {
        match ESCAPES.iter().find(|(plain, _)| *plain == byte) {
            Some((_, letter)) => out.extend([b'\\', *letter]),
            None => out.push(byte),
        }
    }
}

fn unescape(line: &str, out: &mut Vec<u8>) -> Option<()> {
    let mut bytes = Some(line.strip_suffix('\r').unwrap_or(line)).filter(|line| *line != "\\N")?.bytes().peekable();
    while let Some(byte) = bytes.next() {
        let escaped = ESCAPES.iter().find(|(_, letter)| byte == b'\\' && bytes.next_if_eq(letter).is_some());
        out.push(escaped.map_or(byte, |(plain, _)| *plain));
    }
    Some(())
}
