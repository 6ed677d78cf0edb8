//! Percentiles, histograms and the most frequent n-grams.

use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::ScalarValue;
use serde::{Deserialize, Serialize};
use skep_schemas::HiveType::{self, Array, BigInt, Double};
use skep_schemas::Result;

use super::fold::{Fold, Rows};
use super::{Aggregate, Usage};
use crate::call::Call;
use crate::kernel::{Computed, Reader, Texts, collect, list, record};
use crate::registry::declare;
use crate::types::{array_of, struct_of};

declare! {
    /// The exact percentile of integers, interpolated, for a constant fraction from 0 to 1 or an array of them.
    aggregate "percentile" ("integer x, any fractions")
        "percentile(x, array(0.5, 1)) from (select explode(array(1, 2, 3, 10)) x) t" => "[2.5,10.0]", |mut c, usage| {
            let fractions = Fractions::of(&mut c)?;
            c.args.truncate(1);
            c.cast_all(&BigInt)?.fold(usage, fractions.ty(), Percentile(fractions))
        };
    /// A percentile estimated from a histogram of so many bins (default 10000).
    aggregate "percentile_approx" ("double x, any fractions, int bins?")
        "percentile_approx(x, 0.5) from (select explode(array(1, 2, 3, 10)) x) t" => "2.0", |mut c, usage| {
            let (fractions, bins) = (Fractions::of(&mut c)?, size(&c, 2, Some(10_000))?);
            c.args.truncate(1);
            c.fold(usage, fractions.ty(), Histogram { bins, fractions: Some(fractions) })
        };
    /// A histogram of so many bins of uneven width, as each one's centre and height.
    aggregate "histogram_numeric" ("double x, int bins")
        "histogram_numeric(x, 2) from (select explode(array(1, 2, 10)) x) t" => r#"[{"x":1.5,"y":2.0},{"x":10.0,"y":1.0}]"#,
        |mut c, usage| {
            let bins = size(&c, 1, None)?;
            c.args.truncate(1);
            c.fold(usage, array_of(struct_of([("x", Double), ("y", Double)])), Histogram { bins, fractions: None })
        };
    /// The k most frequent runs of n words, in arrays of words or of sentences. More precision keeps more candidates.
    aggregate "ngrams" ("array words, int n, int k, int precision?")
        "ngrams(array('a', 'b', 'a'), 1, 1)" => r#"[{"ngram":["a"],"estfrequency":2.0}]"#,
        |c, usage| size(&c, 1, None).and_then(|n| ngrams(c, usage, vec![None; n]));
    /// The k most frequent ways to fill the NULLs of a run of words.
    aggregate "context_ngrams" ("array words, array context, int k, int precision?")
        "context_ngrams(array('a', 'b', 'c'), array('a', null), 1)" => r#"[{"ngram":["b"],"estfrequency":1.0}]"#, |mut c, usage| {
            c.cast(1, &array_of(HiveType::String))?;
            let Some(ScalarValue::List(context)) = c.args[1].constant() else { return Err(c.invalid("takes a constant context")) };
            let context: Vec<_> = context.value(0).as_string_view().iter().map(|word| word.map(str::to_owned)).collect();
            if context.contains(&None) { ngrams(c, usage, context) } else { Err(c.invalid("takes a context with a NULL in it")) }
        };
}

fn size(c: &Call, index: usize, default: Option<usize>) -> Result<usize> {
    const MOST: usize = 1_000_000;
    let given = if index < c.args.len() { c.constant_integer(index).map(|size| size as usize) } else { default };
    let complaint = || c.invalid(format!("takes a constant from 1 to {MOST} as argument {}", index + 1));
    given.filter(|size| (1..=MOST).contains(size)).ok_or_else(complaint)
}

/// The second argument of a percentile.
struct Fractions {
    values: Vec<f64>,
    is_array: bool,
}

impl Fractions {
    fn of(c: &mut Call) -> Result<Self> {
        let is_array = matches!(c.ty(1), Array(_));
        if is_array {
            c.cast(1, &array_of(Double))?
        } else {
            c.expect(1, "double")?
        }
        let values = match c.args[1].constant() {
            Some(ScalarValue::List(list)) => list.value(0).as_primitive::<Float64Type>().iter().collect(),
            Some(ScalarValue::Float64(value)) => value.map(|value| vec![value]),
            _ => None,
        };
        let values = values.filter(|values: &Vec<f64>| values.iter().all(|value| (0.0..=1.0).contains(value)));
        Ok(Self { values: values.ok_or_else(|| c.invalid("takes constant fractions from 0 to 1"))?, is_array })
    }

    fn ty(&self) -> HiveType {
        if self.is_array { array_of(Double) } else { Double }
    }

    /// `value` gives a percentile of a group that is not empty.
    fn finish<S>(&self, groups: impl Iterator<Item = Option<S>>, value: impl Fn(&S, f64) -> f64) -> Computed {
        let found: Vec<Option<Vec<f64>>> =
            groups.map(|group| group.map(|group| self.values.iter().map(|f| value(&group, *f)).collect())).collect();
        if !self.is_array {
            return Ok(collect(found.len(), &DataType::Float64, |group| found[group].as_ref()?.first().copied()));
        }
        list(
            found.iter().map(|values| values.as_ref().map(Vec::len)),
            doubles(found.iter().flatten().flatten().copied()),
        )
    }
}

fn doubles(values: impl Iterator<Item = f64>) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(values))
}

struct Percentile(Fractions);

impl Fold for Percentile {
    /// How often each value occurs.
    type State = BTreeMap<i64, u64>;
    const GROWS: bool = true;

    fn update(&self, rows: Rows<Self::State>) -> Computed<()> {
        rows.each(|counts, x: i64| *counts.entry(x).or_default() += 1)
    }

    fn merge(&self, counts: &mut Self::State, other: Self::State) {
        other.into_iter().for_each(|(x, count)| *counts.entry(x).or_default() += count);
    }

    fn finish(&self, states: &[Self::State], _: &DataType) -> Computed {
        self.0.finish(
            states.iter().map(|counts| Some(counts).filter(|counts| !counts.is_empty())),
            |counts, fraction| {
                let nth = |rank: f64| {
                    let mut seen = 0;
                    let reached = counts.iter().find(|(_, count)| {
                        seen += **count;
                        seen > rank as u64
                    });
                    reached.map_or(0.0, |(x, _)| *x as f64)
                };
                let rank = (counts.values().sum::<u64>() - 1) as f64 * fraction;
                let (low, high) = (nth(rank.floor()), nth(rank.ceil()));
                if low == high { low } else { (rank.ceil() - rank) * low + (rank - rank.floor()) * high }
            },
        )
    }

    fn heap(counts: &Self::State) -> usize {
        counts.len() * 32
    }
}

/// The streaming histogram of Ben-Haim and Tom-Tov, which Hive uses: the two nearest bins become one.
struct Histogram {
    bins: usize,
    fractions: Option<Fractions>,
}

/// Each bin's centre and height. Values are added as bins of their own, and merged only now and then.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Bins(Vec<(f64, f64)>);

impl Bins {
    /// Sorts the bins, and merges neighbours until at most `most` are left.
    fn settle(&mut self, most: usize) {
        let bins = &mut self.0;
        bins.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        bins.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1 += next.1).is_some());
        let count = bins.len();
        if count <= most {
            return;
        }
        // A heap of gaps over a linked list. A gap is stale once either of its bins has moved or gone.
        let gap = |bins: &[(f64, f64)], left: usize, right: usize| {
            std::cmp::Reverse(((bins[right].0 - bins[left].0).to_bits(), left, right))
        };
        let mut gaps: BinaryHeap<_> = (1..count).map(|right| gap(bins, right - 1, right)).collect();
        let mut links: Vec<(usize, usize)> = (0..count).map(|at| (at.wrapping_sub(1), at + 1)).collect();
        let mut excess = count - most;
        while excess > 0
            && let Some(least @ std::cmp::Reverse((_, left, right))) = gaps.pop()
        {
            if bins[left].1 == 0.0 || links[left].1 != right || gap(bins, left, right) != least {
                continue;
            }
            let height = bins[left].1 + bins[right].1;
            bins[left] = (bins[left].0 * (bins[left].1 / height) + bins[right].0 / height * bins[right].1, height);
            (bins[right].1, links[left].1, excess) = (0.0, links[right].1, excess - 1);
            let (before, after) = links[left];
            if after < count {
                links[after].0 = left;
                gaps.push(gap(bins, left, after));
            }
            gaps.extend((before < count).then(|| gap(bins, before, left)));
        }
        bins.retain(|(_, height)| *height > 0.0);
    }

    fn quantile(&self, fraction: f64) -> f64 {
        let wanted = fraction * self.0.iter().map(|(_, height)| height).sum::<f64>();
        let (mut below, mut before) = (0.0, None);
        for &(centre, height) in &self.0 {
            if below + height >= wanted {
                return before.map_or(centre, |before: f64| before + (wanted - below) * (centre - before) / height);
            }
            (below, before) = (below + height, Some(centre));
        }
        before.unwrap_or(f64::NAN)
    }
}

impl Histogram {
    fn add(&self, bins: &mut Bins, bin: (f64, f64)) {
        bins.0.push(bin);
        if bins.0.len() >= 2 * self.bins.max(512) {
            bins.settle(self.bins);
        }
    }
}

impl Fold for Histogram {
    type State = Bins;
    const GROWS: bool = true;

    fn update(&self, rows: Rows<Bins>) -> Computed<()> {
        rows.each(|bins, x: f64| Some(x).filter(|x| !x.is_nan()).into_iter().for_each(|x| self.add(bins, (x, 1.0))))
    }

    fn merge(&self, bins: &mut Bins, other: Bins) {
        other.0.into_iter().for_each(|bin| self.add(bins, bin));
    }

    fn finish(&self, states: &[Bins], ty: &DataType) -> Computed {
        let mut settled = states.to_vec();
        settled.iter_mut().for_each(|bins| bins.settle(self.bins));
        let groups = settled.iter().map(|bins| Some(bins).filter(|bins| !bins.0.is_empty()));
        if let Some(fractions) = &self.fractions {
            return fractions.finish(groups, |bins, fraction| bins.quantile(fraction));
        }
        let all = || settled.iter().flat_map(|bins| &bins.0);
        let columns = vec![doubles(all().map(|bin| bin.0)), doubles(all().map(|bin| bin.1))];
        list(groups.map(|bins| Some(bins?.0.len())), record(ty, columns, all().count())?)
    }

    fn heap(bins: &Bins) -> usize {
        bins.0.capacity() * size_of::<(f64, f64)>()
    }
}

struct Ngrams {
    /// The words that a run must have; none where any will do.
    context: Vec<Option<String>>,
    wanted: usize,
    /// How many candidates survive a trim.
    kept: usize,
}

type Frequencies = BTreeMap<Vec<String>, u64>;

fn ngrams(mut c: Call, usage: Usage, context: Vec<Option<String>>) -> Result<Aggregate> {
    let (wanted, precision, words) = (size(&c, 2, None)?, size(&c, 3, Some(1))?, array_of(HiveType::String));
    c.args.truncate(1);
    let has_sentences = matches!(c.ty(0), Array(element) if matches!(**element, Array(_)));
    let input = if has_sentences { array_of(words.clone()) } else { words.clone() };
    let ty = array_of(struct_of([("ngram", words), ("estfrequency", Double)]));
    c.cast_all(&input)?.fold(usage, ty, Ngrams { context, wanted, kept: (wanted * precision).max(1000) })
}

fn most_frequent(frequencies: &Frequencies, count: usize) -> Vec<(&Vec<String>, &u64)> {
    let mut all: Vec<_> = frequencies.iter().collect();
    all.sort_by_key(|(_, frequency)| std::cmp::Reverse(**frequency));
    all.truncate(count);
    all
}

impl Ngrams {
    fn add(&self, frequencies: &mut Frequencies, ngram: Vec<String>, count: u64) {
        *frequencies.entry(ngram).or_default() += count;
        if frequencies.len() > 2 * self.kept {
            *frequencies = most_frequent(frequencies, self.kept)
                .into_iter()
                .map(|(ngram, count)| (ngram.clone(), *count))
                .collect();
        }
    }
}

impl Fold for Ngrams {
    type State = Frequencies;
    const GROWS: bool = true;

    fn update(&self, rows: Rows<Frequencies>) -> Computed<()> {
        let elements = rows.batch.elements(0)?;
        let (sentences, words) = match elements.as_list_opt::<i32>() {
            Some(lists) => (Some(Reader::<Range<usize>>::new(elements, elements.len())?), lists.values()),
            None => (None, elements),
        };
        let words = Reader::<&str>::new(words, words.len())?;
        let count = |frequencies: &mut Frequencies, slots: Range<usize>| {
            let sentence: Vec<&str> = slots.filter_map(|slot| words.get(slot)).collect();
            for run in sentence.windows(self.context.len()) {
                let pairs = || run.iter().zip(&self.context);
                if pairs().all(|(word, fixed)| fixed.as_ref().is_none_or(|fixed| fixed == word)) {
                    self.add(
                        frequencies,
                        pairs().filter(|(_, fixed)| fixed.is_none()).map(|(word, _)| (*word).to_owned()).collect(),
                        1,
                    );
                }
            }
        };
        rows.each(|frequencies, slots: Range<usize>| match &sentences {
            Some(sentences) => slots.filter_map(|slot| sentences.get(slot)).for_each(|slots| count(frequencies, slots)),
            None => count(frequencies, slots),
        })
    }

    fn merge(&self, frequencies: &mut Frequencies, other: Frequencies) {
        other.into_iter().for_each(|(ngram, count)| self.add(frequencies, ngram, count));
    }

    fn finish(&self, states: &[Frequencies], ty: &DataType) -> Computed {
        let best: Vec<_> = states.iter().map(|frequencies| most_frequent(frequencies, self.wanted)).collect();
        let (all, mut words) = (|| best.iter().flatten(), Texts::new(0));
        all().flat_map(|(ngram, _)| *ngram).for_each(|word| words.push(word));
        let ngrams = list(all().map(|(ngram, _)| Some(ngram.len())), words.finish()?)?;
        let entries = record(ty, vec![ngrams, doubles(all().map(|(_, count)| **count as f64))], all().count())?;
        list(best.iter().map(|best| Some(best.len()).filter(|count| *count > 0)), entries)
    }

    fn heap(frequencies: &Frequencies) -> usize {
        frequencies.len() * 128
    }
}
