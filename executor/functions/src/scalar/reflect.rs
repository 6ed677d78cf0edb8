//! The methods of the JDK and of commons-codec that scripts commonly call. No Java runs; other methods are refused.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};
use skep_schemas::HiveType;
use skep_schemas::{Error, Result};

use super::encodings::write_digest;
use crate::call::{Call, apply};
use crate::java::Object::{self, Boolean, Bytes, Double, Float, Integer, Text};
use crate::java::{Charset, printf};
use crate::kernel::Put;
use crate::registry::declare;
use crate::{Typed, cast};

declare! {
    /// What a static Java method returns, as text. Known are the common methods of Math, String, Integer, Long, Double,
    /// Boolean, System, UUID, URLEncoder, URLDecoder, and commons-codec's DigestUtils, Base64 and Hex.
    scalar "reflect" | "java_method" ("text class, text method, primitive arguments...")
        "reflect('java.net.URLDecoder', 'decode', '%E8%8C%B6+1', 'UTF-8')" => "茶 1", reflect;
    /// What a method of the value itself returns. Known are the common methods of String and of the numbers.
    scalar "reflect2" ("primitive value, text method, primitive arguments...") "reflect2('skep', 'substring', 1, 3)" => "ke", reflect2;
}

/// None if the arguments do not suit the method, or it would throw.
type Method = fn(&[Object]) -> Option<Object>;

const URL_UNSAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'*').remove(b'_').remove(b' ');

fn unknown(what: std::fmt::Arguments) -> Error {
    Error::unsupported(format!("Skep runs no Java, and does not know {what}"))
        .hint("use a built-in function, a macro or TRANSFORM")
}

fn reflect(c: Call) -> Result<Typed> {
    let (class, name) =
        c.constant_text(0).zip(c.constant_text(1)).ok_or_else(|| c.invalid("takes a constant class and method"))?;
    let method = method(class, name).ok_or_else(|| unknown(format_args!("{class}.{name}")))?;
    let varies = ["randomUUID", "random", "currentTimeMillis", "nanoTime"].contains(&name);
    let (called, types, zone) = (format!("{class}.{name}"), c.types(), c.ctx.zone);
    if varies { c.volatile() } else { c }.fallible(true).kernel(HiveType::String, move |b| {
        let read = Object::reader(b, &types, &zone)?;
        b.text_by_row(|row, out| {
            let args = read(row).split_off(2);
            let refusal = || {
                Error::data(format!(
                    "{called} cannot take ({})",
                    args.iter().map(Object::text).collect::<Vec<_>>().join(", ")
                ))
            };
            let result = method(&args);
            out.put(if args.contains(&Object::Null) { result? } else { b.check(result.ok_or_else(refusal))? }.text())
        })
    })
}

fn real(args: &[Object], function: fn(f64) -> f64) -> Option<Object> {
    if let [x] = args { Some(Double(function(x.double()?))) } else { None }
}

fn pair(args: &[Object], whole: fn(i64, i64) -> i64, real: fn(f64, f64) -> f64) -> Option<Object> {
    match args {
        [Integer(a, _), Integer(b, _)] => Some(Integer(whole(*a, *b), 64)),
        [a, b] => Some(Double(real(a.double()?, b.double()?))),
        _ => None,
    }
}

fn bytes(args: &[Object]) -> Option<&[u8]> {
    match args {
        [Text(text)] => Some(text.as_bytes()),
        [Bytes(bytes)] => Some(bytes),
        _ => None,
    }
}

fn digest<D: md5::Digest>(args: &[Object]) -> Option<Object> {
    let mut hex = Vec::new();
    write_digest::<D>(bytes(args)?, &mut hex).map(|()| Bytes(hex))
}

fn with_charset(args: &[Object]) -> Option<(&str, Charset)> {
    match args {
        [Text(text)] => Some((text, Charset::named("UTF-8").ok()?)),
        [Text(text), Text(name)] => Some((text, Charset::named(name).ok()?)),
        _ => None,
    }
}

fn parse_integer(args: &[Object]) -> Option<i64> {
    match args {
        [Integer(value, _)] => Some(*value),
        [Text(digits)] => digits.parse().ok(),
        [Text(digits), Integer(base @ 2..=36, _)] => i64::from_str_radix(digits, *base as u32).ok(),
        _ => None,
    }
}

/// The bits of an `int` or a `long`, as a number without a sign.
fn unsigned(args: &[Object], bits: u32) -> Option<u64> {
    if let [Integer(value, _)] = args { Some(*value as u64 & u64::MAX >> (64 - bits)) } else { None }
}

fn method(class: &str, name: &str) -> Option<Method> {
    let packages = [
        "java.lang.",
        "java.util.",
        "java.net.",
        "org.apache.commons.codec.digest.",
        "org.apache.commons.codec.binary.",
    ];
    Some(match (packages.iter().find_map(|package| class.strip_prefix(package))?, name) {
        ("Math", "max") => |args| pair(args, i64::max, f64::max),
        ("Math", "min") => |args| pair(args, i64::min, f64::min),
        ("Math", "pow") => |args| Some(Double(args.first()?.double()?.powf(args.get(1)?.double()?))),
        ("Math", "atan2") => |args| Some(Double(args.first()?.double()?.atan2(args.get(1)?.double()?))),
        ("Math", "hypot") => |args| Some(Double(args.first()?.double()?.hypot(args.get(1)?.double()?))),
        ("Math", "abs") => |args| match *args {
            [Integer(x, bits)] => Some(Integer(x.wrapping_abs(), bits)),
            [Float(x)] => Some(Float(x.abs())),
            _ => real(args, f64::abs),
        },
        ("Math", "round") => |args| Some(Integer((args.first()?.double()? + 0.5).floor() as i64, 64)),
        ("Math", "floor") => |args| real(args, f64::floor),
        ("Math", "ceil") => |args| real(args, f64::ceil),
        ("Math", "rint") => |args| real(args, f64::round_ties_even),
        ("Math", "sqrt") => |args| real(args, f64::sqrt),
        ("Math", "cbrt") => |args| real(args, f64::cbrt),
        ("Math", "exp") => |args| real(args, f64::exp),
        ("Math", "log") => |args| real(args, f64::ln),
        ("Math", "log10") => |args| real(args, f64::log10),
        ("Math", "log1p") => |args| real(args, f64::ln_1p),
        ("Math", "sin") => |args| real(args, f64::sin),
        ("Math", "cos") => |args| real(args, f64::cos),
        ("Math", "tan") => |args| real(args, f64::tan),
        ("Math", "tanh") => |args| real(args, f64::tanh),
        ("Math", "toRadians") => |args| real(args, f64::to_radians),
        ("Math", "toDegrees") => |args| real(args, f64::to_degrees),
        ("Math", "random") => |_| Some(Double(rand::random())),
        ("String", "valueOf") | ("Integer" | "Long" | "Double" | "Boolean", "toString") => |args| match args {
            [only] if *only != Object::Null => Some(only.clone()),
            _ => None,
        },
        ("String", "isEmpty") => |_| Some(Boolean(true)),
        ("String", "format") => {
            |args| printf(&args.first()?.text(), &args[1..], &crate::TimeZone::system()).ok().map(Text)
        }
        ("Integer", "parseInt" | "valueOf") => {
            |args| Some(Integer(i32::try_from(parse_integer(args)?).ok()?.into(), 32))
        }
        ("Long", "parseLong" | "valueOf") => |args| Some(Integer(parse_integer(args)?, 64)),
        ("Integer", "toHexString") => |args| Some(Text(format!("{:x}", unsigned(args, 32)?))),
        ("Integer", "toOctalString") => |args| Some(Text(format!("{:o}", unsigned(args, 32)?))),
        ("Integer", "toBinaryString") => |args| Some(Text(format!("{:b}", unsigned(args, 32)?))),
        ("Integer", "bitCount") => |args| Some(Integer(unsigned(args, 32)?.count_ones().into(), 32)),
        ("Long", "toHexString") => |args| Some(Text(format!("{:x}", unsigned(args, 64)?))),
        ("Long", "toOctalString") => |args| Some(Text(format!("{:o}", unsigned(args, 64)?))),
        ("Long", "toBinaryString") => |args| Some(Text(format!("{:b}", unsigned(args, 64)?))),
        ("Long", "bitCount") => |args| Some(Integer(unsigned(args, 64)?.count_ones().into(), 32)),
        ("Double", "parseDouble" | "valueOf") => {
            |args| crate::text::lazy_double(args.first()?.text().as_bytes()).map(Double)
        }
        ("Double", "isNaN") => |args| Some(Boolean(args.first()?.double()?.is_nan())),
        ("Boolean", "parseBoolean" | "valueOf") => {
            |args| Some(Boolean(args.first()?.text().eq_ignore_ascii_case("true")))
        }
        ("System", "currentTimeMillis") => |_| Some(Integer(chrono::Utc::now().timestamp_millis(), 64)),
        ("System", "nanoTime") => |_| Some(Integer(chrono::Utc::now().timestamp_nanos_opt()?, 64)),
        ("UUID", "randomUUID") => |_| Some(Text(uuid::Uuid::new_v4().to_string())),
        ("UUID", "nameUUIDFromBytes") => |args| {
            Some(Text(
                uuid::Builder::from_md5_bytes(<md5::Md5 as md5::Digest>::digest(bytes(args)?).into())
                    .into_uuid()
                    .to_string(),
            ))
        },
        ("URLEncoder", "encode") => |args| {
            let ((text, charset), mut bytes) = (with_charset(args)?, Vec::new());
            charset.encode(text, &mut bytes);
            Some(Text(percent_encode(&bytes, URL_UNSAFE).to_string().replace(' ', "+")))
        },
        ("URLDecoder", "decode") => |args| {
            let (text, charset) = with_charset(args)?;
            let decode = |run: &str| match run.is_ascii() {
                true => charset.decode(&percent_decode(run.replace('+', " ").as_bytes()).collect::<Vec<_>>()),
                false => run.to_owned(),
            };
            let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii() == b.is_ascii());
            Some(Text(runs.map(|run| decode(&String::from_utf8_lossy(run))).collect()))
        },
        ("DigestUtils", "md5Hex") => digest::<md5::Md5>,
        ("DigestUtils", "shaHex" | "sha1Hex") => digest::<sha1::Sha1>,
        ("DigestUtils", "sha256Hex") => digest::<sha2::Sha256>,
        ("DigestUtils", "sha384Hex") => digest::<sha2::Sha384>,
        ("DigestUtils", "sha512Hex") => digest::<sha2::Sha512>,
        ("Base64", "encodeBase64String") => |args| Some(Text(BASE64_STANDARD.encode(bytes(args)?))),
        ("Base64", "encodeBase64URLSafeString") => |args| Some(Text(BASE64_URL_SAFE_NO_PAD.encode(bytes(args)?))),
        ("Hex", "encodeHexString") => |args| Some(Text(hex::encode(bytes(args)?))),
        _ => return None,
    })
}

/// Each known method is a built-in under another name.
fn reflect2(mut c: Call) -> Result<Typed> {
    let name = c.constant_text(1).ok_or_else(|| c.invalid("takes a constant method"))?.to_owned();
    let (ctx, args, value) = (c.ctx, c.args.split_off(2), c.args.swap_remove(0));
    let call =
        |function: &str, args: &[&Typed]| apply(function, args.iter().copied().cloned().collect::<Vec<_>>(), ctx);
    let plus = |value: &Typed, amount| call("+", &[value, &Typed::int(amount)]);
    let (v, is_text) = (&value, value.ty.is_text());
    match (name.as_str(), &args[..]) {
        ("toString", []) if v.ty == HiveType::Boolean => call("lower", &[v]),
        ("toString", []) => call("string", &[v]),
        ("hashCode", []) => call("hash", &[v]),
        ("equals", [other]) => call("=", &[v, other]),
        ("byteValue", []) if !is_text => call("tinyint", &[v]),
        ("shortValue", []) if !is_text => call("smallint", &[v]),
        ("intValue", []) if !is_text => call("int", &[v]),
        ("longValue", []) if !is_text => call("bigint", &[v]),
        ("floatValue", []) if !is_text => call("float", &[v]),
        ("doubleValue", []) if !is_text => call("double", &[v]),
        ("getYear" | "getMonth" | "getDay", []) => call(&name[3..].to_lowercase(), &[v]),
        ("getHours" | "getMinutes" | "getSeconds", []) => call(&name[3..name.len() - 1].to_lowercase(), &[v]),
        ("getTime" | "toEpochMilli", []) => call("to_epoch_milli", &[v]),
        ("length" | "trim", []) if is_text => call(&name, &[v]),
        ("isEmpty", []) if is_text => call("=", &[v, &Typed::string("")]),
        ("toUpperCase", []) if is_text => call("upper", &[v]),
        ("toLowerCase", []) if is_text => call("lower", &[v]),
        ("concat", [other]) if is_text => call("concat", &[v, other]),
        ("contains", [part]) if is_text => call(">", &[&call("instr", &[v, part])?, &Typed::int(0)]),
        ("startsWith", [part]) if is_text => call("=", &[&call("instr", &[v, part])?, &Typed::int(1)]),
        ("endsWith", [part]) if is_text => {
            call("=", &[&call("instr", &[&call("reverse", &[v])?, &call("reverse", &[part])?])?, &Typed::int(1)])
        }
        ("equalsIgnoreCase", [other]) if is_text => call("=", &[&call("lower", &[v])?, &call("lower", &[other])?]),
        ("indexOf", [part]) if is_text => plus(&call("instr", &[v, part])?, -1),
        ("lastIndexOf", [part]) if is_text => {
            let from_end = call("instr", &[&call("reverse", &[v])?, &call("reverse", &[part])?])?;
            let room = plus(&call("-", &[&call("length", &[v])?, &call("length", &[part])?])?, 1)?;
            call("if", &[&call("=", &[&from_end, &Typed::int(0)])?, &Typed::int(-1), &call("-", &[&room, &from_end])?])
        }
        ("charAt", [at]) if is_text => call("substr", &[v, &plus(at, 1)?, &Typed::int(1)]),
        ("substring", [start]) if is_text => call("substr", &[v, &plus(start, 1)?]),
        ("substring", [start, end]) if is_text => call("substr", &[v, &plus(start, 1)?, &call("-", &[end, start])?]),
        ("replace", [old, new]) if is_text => call("replace", &[v, old, new]),
        ("replaceAll", [regex, new]) if is_text => call("regexp_replace", &[v, regex, new]),
        ("matches", [regex]) if is_text => {
            call("rlike", &[v, &call("concat", &[&Typed::string(r"\A(?:"), regex, &Typed::string(r")\z")])?])
        }
        ("getBytes", []) if is_text => cast(value, &HiveType::Binary, ctx),
        _ => Err(unknown(format_args!("the method {name} of {} with {} arguments", value.ty, args.len()))),
    }
}
