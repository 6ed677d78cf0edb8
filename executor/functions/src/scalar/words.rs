//! Text as words.

use skep_schemas::HiveType::{Int, String};

use crate::kernel::{Put, Texts, list};
use crate::registry::declare;
use crate::text::push_char;
use crate::types::array_of;

declare! {
    /// The text in small letters, but with a capital at the start of each word.
    scalar "initcap" ("string s") "initcap('tHe soap')" => "The Soap", |c| c.kernel(String, |b| b.text(|s: &str, out| {
        let mut starts_word = true;
        for character in s.to_lowercase().chars() {
            push_char(character.to_uppercase().next().filter(|_| starts_word).unwrap_or(character), out);
            starts_word = character.is_whitespace();
        }
        Some(())
    }));
    /// The fewest insertions, deletions and changes of a character that turn one text into the other.
    scalar "levenshtein" ("text a, text b") "levenshtein('kitten', 'sitting')" => "3", |c| c.kernel(Int, |b| {
        let mut costs = Vec::new();
        b.map(|(from, to)| distance(from, to, &mut costs))
    });
    /// The American Soundex code; NULL for a text with letters beyond A to Z.
    scalar "soundex" ("text s") "soundex('Ashcraft')" => "A261", |c| c.kernel(String, |b| b.text(soundex));
    /// The words of each sentence, without punctuation. The language and the country make no difference.
    scalar "sentences" ("string s, string language?, string country?")
        "sentences('Hi there! It\\'s 3.5 km.')" => r#"[["Hi","there"],["It's","3.5","km"]]"#,
        |c| c.kernel(array_of(array_of(String)), |b| {
            let (texts, mut all, mut word_counts) = (b.reader::<&str>(0)?, Texts::parts_of(b.strings(0)?, 0), Vec::new());
            let sentence_counts = (0..b.rows).map(|row| {
                let before = word_counts.len();
                for sentence in sentences(texts.get(row)?) {
                    word_counts.push(Some(words(sentence).map(|word| all.push_part(row, word)).count()));
                }
                Some(word_counts.len() - before)
            });
            list(sentence_counts.collect::<Vec<_>>(), list(word_counts, all.finish()?)?)
        });
}

fn distance(from: &str, to: &str, costs: &mut Vec<i32>) -> Option<i32> {
    costs.clear();
    costs.extend(0..=to.chars().count() as i32);
    for old in from.chars() {
        let mut diagonal = costs[0];
        costs[0] += 1;
        for (place, new) in to.chars().enumerate() {
            let cost = (diagonal + i32::from(old != new)).min(costs[place].min(costs[place + 1]) + 1);
            diagonal = std::mem::replace(&mut costs[place + 1], cost);
        }
    }
    costs.last().copied()
}

fn soundex(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let code = |letter: u8| b"01230120022455012623010202"[usize::from(letter - b'A')];
    let letters =
        text.chars().filter(|c| c.is_alphabetic()).map(|c| c.is_ascii().then(|| c.to_ascii_uppercase() as u8));
    let letters: Vec<u8> = letters.collect::<Option<_>>()?;
    let Some((first, rest)) = letters.split_first() else { return Some(()) };
    // A vowel parts two consonants of one code; H and W do not.
    let mut codes: Vec<u8> =
        [first].into_iter().chain(rest.iter().filter(|l| !b"HW".contains(l))).map(|l| code(*l)).collect();
    codes.dedup();
    out.push(*first);
    out.put(codes[1..].iter().copied().filter(|code| *code != b'0').chain(*b"000").take(3).collect::<Vec<_>>())
}

/// Cuts where Java's BreakIterator does: after `!` and `?`, and after a full stop and space that a capital follows.
fn sentences(mut rest: &str) -> impl Iterator<Item = &str> {
    let end = |text: &str| {
        let mut marks = text.match_indices(['.', '!', '?', '。', '！', '？']);
        marks.find_map(|(at, mark)| {
            let closed = text[at + mark.len()..].trim_start_matches(['"', '\'', ')', ']', '”', '’']);
            let next = closed.trim_start();
            let is_end = match mark {
                "." => next.len() < closed.len() && !next.starts_with(|c: char| c.is_lowercase() || c.is_numeric()),
                _ => !closed.starts_with(['.', '!', '?']),
            };
            is_end.then_some(text.len() - next.len())
        })
    };
    std::iter::from_fn(move || {
        let sentence;
        (sentence, rest) = rest.split_at(end(rest).unwrap_or(rest.len()));
        Some(sentence).filter(|sentence| !sentence.is_empty())
    })
}

/// Runs of letters and digits, with the marks that join two letters or two digits.
fn words(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = &rest[rest.find(char::is_alphanumeric)?..];
        let mut before = ' ';
        let end = rest.char_indices().find(|(at, mark)| {
            let after = rest[at + mark.len_utf8()..].chars().next().unwrap_or(' ');
            let joins = "-_'.\"".contains(*mark) && before.is_alphabetic() && after.is_alphabetic()
                || ".,'\"".contains(*mark) && before.is_numeric() && after.is_numeric();
            before = *mark;
            !mark.is_alphanumeric() && !joins
        });
        let word;
        (word, rest) = rest.split_at(end.map_or(rest.len(), |(at, _)| at));
        Some(word)
    })
}
