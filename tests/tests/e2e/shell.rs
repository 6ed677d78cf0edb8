//! The shell at a real terminal, and the forms of output.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use crate::home::Home;
use crate::server::{ENDLESS, Server, eventually};

struct Terminal {
    process: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    fn open(home: &Home, flags: &[&str]) -> Self {
        let pair = nix::pty::openpty(None, None).unwrap();
        let far = || pair.slave.try_clone().unwrap();
        let process =
            home.command(flags).env("TERM", "xterm").stdin(far()).stdout(far()).stderr(far()).spawn().unwrap();
        let (keyboard, screen) = (File::from(pair.master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut wire, shown, mut some) = (keyboard.try_clone().unwrap(), screen.clone(), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(length @ 1..) = wire.read(&mut some) {
                shown.lock().extend(&some[..length]);
            }
        });
        Self { process, keyboard, screen }
    }

    /// Types, and waits until the screen has each of these in turn.
    fn expect(&mut self, keys: &str, texts: &[&str]) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        for text in texts {
            eventually(|| {
                let mut screen = self.screen.lock();
                let place = screen.windows(text.len()).position(|part| part == text.as_bytes())?;
                Some(screen.drain(..place + text.len()).count())
            });
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        eprintln!("{}", String::from_utf8_lossy(&self.screen.lock()));
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

fn converse(home: &Home, flags: &[&str]) {
    home.sql(
        "create database shop; create table shop.teas as select '龙井' variety, 5 tins union all select '\\u001b', 120",
    );
    let (mut terminal, prompt) = (Terminal::open(home, flags), "skep (shop)> ");
    terminal.expect("", &["skep (default)> "]);
    terminal.expect("use sh\t;\r", &["OK", prompt]);
    let table = ["| variety | tins |", "| 龙井    |    5 |", "| \\u{1b}  |  120 |", "Fetched: 2 row(s)", prompt];
    terminal.expect("sele\t variety, tins\rfrom te\t order by varie\t desc;\r", &table);
    // The arrow brings back both lines.
    terminal.expect("\x1b[A\r", &table);
    terminal.expect(&format!("{ENDLESS};\r"), &["% read"]);
    kill_process(Pid::from_child(&terminal.process), Signal::INT).unwrap();
    terminal.expect("", &["FAILED", prompt]);
    terminal.expect("select 6 * 7;\r", &["|  42 |", prompt]);
}

#[test]
fn the_shell_completes_tabulates_and_outlives_a_cancel() {
    converse(&Home::new(), &[]);
}

#[test]
fn so_does_that_of_a_server() {
    let home = Home::new();
    let server = Server::start(&home);
    converse(&home, &["--server", &server.url]);
}

#[test]
fn output_has_the_form_that_is_asked_for() {
    let home = Home::new();
    let server = Server::start(&home);
    let forms = [
        ("hive", "a,b\tNULL\t[1]\n"),
        ("csv", "s,n,l\r\n\"a,b\",,[1]\r\n"),
        ("json", "{\"s\":\"a,b\",\"n\":null,\"l\":[1]}\n"),
        (
            "table",
            "+-----+------+-----+\n| s   |    n | l   |\n+==================+\n| a,b | NULL | [1] |\n+-----+------+-----+\n",
        ),
    ];
    for (form, expected) in forms {
        let flags =
            ["--server", &server.url, "--output", form, "-e", "select 'a,b' s, cast(null as int) n, array(1) l"];
        assert_eq!([home.run(&flags).out, home.run(&flags[2..]).out], [expected, expected]);
    }
}

#[test]
fn bash_completes_the_flags() {
    let home = Home::new();
    home.write("skep.bash", home.run(&["completions", "bash"]).out);
    let script = "source skep.bash; COMP_WORDS=(skep --hivev); COMP_CWORD=1; _skep skep --hivev skep; echo $COMPREPLY";
    let shown = std::process::Command::new("bash").args(["-c", script]).current_dir(home.path()).output().unwrap();
    assert_eq!(shown.stdout, b"--hivevar\n");
}
