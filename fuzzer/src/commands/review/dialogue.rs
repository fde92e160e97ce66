//! Shows one run after another, and reads a key for each.

use std::path::PathBuf;

use anyhow::Result;
use oraclefuzz_analysis::review::{Entry, Plateau, Review};
use oraclefuzz_base::atomic_write::{Durability, write_whole};
use oraclefuzz_base::display::counted;
use oraclefuzz_project::source_files::Sources;
use oraclefuzz_store::database::Store;
use oraclefuzz_trace::Label;
use oraclefuzz_trace::dataset::input_id;

use crate::console::keyboard::Keys;
use crate::console::say;
use crate::json::labels::LabelledRun;
use crate::views;

const KEYS: &str = "[p]ass  [f]ail  [s]kip  [u]ndo  [q]uit";
/// This many runs of a family are shown before it is labelled.
const SHOWN_OF_FAMILY: usize = 5;

/// What the person has said about one run.
struct Reply {
    /// The run's index in the review's entries.
    at: usize,
    /// The label, and the entries that it replaced, which an undo puts back. It is `None` for a skip.
    labelled: Option<(Label, Vec<(usize, Entry)>)>,
}

pub struct Dialogue<'a, 'b> {
    review: &'a mut Review<'b>,
    keys: Keys,
    sources: Sources,
    /// The file that holds the input on the screen, unless the store cannot be written.
    file: Option<PathBuf>,
    shrinks: bool,
    /// The replies that have not been undone.
    replies: Vec<Reply>,
    /// What the person was last told about the use of further labels.
    plateau: Option<Plateau>,
}

fn label_of(key: u8) -> Label {
    if key == b'p' { Label::Pass } else { Label::Fail }
}

impl<'a, 'b> Dialogue<'a, 'b> {
    pub fn new(review: &'a mut Review<'b>, store: &Store, shrinks: bool) -> Self {
        let keys = Keys::new(&["pass", "fail", "skip", "undo", "quit", "all", "original"]);
        let file = (!store.is_read_only()).then(|| store.folder().join("shown"));
        Self {
            review,
            keys,
            sources: Sources::default(),
            file,
            shrinks,
            replies: Vec::new(),
            plateau: None,
        }
    }

    /// Asks until the person quits or the keys end. Returns the runs that got a label.
    pub fn hold(mut self) -> Result<Vec<LabelledRun>> {
        let mut shown = self.next()?;
        let mut family = self.show(shown)?;
        loop {
            shown = match (self.keys.read()?, shown) {
                (None | Some(b'q'), _) => break,
                (Some(key @ (b'p' | b'f')), Some(at)) => self.label(at, &[], label_of(key))?,
                (Some(b'a'), Some(at)) if !family.is_empty() => match self.ask_about(&family)? {
                    Some(key @ (b'p' | b'f')) => self.label(at, &family, label_of(key))?,
                    None | Some(b'q') => break,
                    Some(_) => shown,
                },
                (Some(b'o'), Some(at)) => self.review.entries[at].shrunk_from.or(shown),
                (Some(b's'), Some(at)) => {
                    self.review.set_skipped(at, true);
                    self.replies.push(Reply { at, labelled: None });
                    self.next()?
                }
                (Some(b'u'), _) if !self.replies.is_empty() => self.undo()?,
                (Some(key), _) => {
                    say(if key == b'u' { "There is nothing to undo." } else { KEYS });
                    continue;
                }
            };
            family = self.show(shown)?;
        }
        let labelled = self.replies.into_iter().filter_map(|it| it.labelled);
        let runs = labelled.flat_map(|(label, all)| {
            all.into_iter()
                .map(move |(_, it)| LabelledRun { id: input_id(&it.record.input), label })
        });
        Ok(runs.collect())
    }

    fn next(&mut self) -> Result<Option<usize>> {
        let next = self.review.next(1).pop();
        next.map(|at| if self.shrinks { self.review.shrunk(at) } else { Ok(at) }).transpose()
    }

    /// Prints a run and the keys. Returns the other runs of its family.
    fn show(&mut self, shown: Option<usize>) -> Result<Vec<usize>> {
        let Some(at) = shown else {
            say("\nThere is no run left to label.\n[u]ndo  [q]uit");
            return Ok(Vec::new());
        };
        let (card, family) = (self.review.card(at)?, self.review.family(at));
        self.file
            .iter()
            .try_for_each(|file| write_whole(file, &card.run.input, Durability::Kill))?;
        let screen = views::review::screen(
            &card,
            &self.review.entries[at],
            self.review.counts(),
            &self.sources,
            self.file.as_deref(),
        );
        let all = if family.is_empty() {
            String::new()
        } else {
            format!("  [a]ll {} like it", family.len() + 1)
        };
        let original = if card.original.is_some() { "  [o]riginal" } else { "" };
        say(format_args!("\n{screen}\n{KEYS}{all}{original}"));
        Ok(family)
    }

    /// Shows a few runs of a family, and returns the person's key.
    fn ask_about(&mut self, family: &[usize]) -> Result<Option<u8>> {
        let spread = self.review.varied(family, SHOWN_OF_FAMILY).into_iter();
        let cards = spread.map(|at| self.review.card(at)).collect::<Result<Vec<_>>>()?;
        say(views::review::family(&cards, family.len()));
        Ok(self.keys.read()?)
    }

    /// Gives a run and its `family` one label, and returns the next run.
    fn label(&mut self, at: usize, family: &[usize], label: Label) -> Result<Option<usize>> {
        let runs = [at].into_iter().chain(family.iter().copied());
        let before = self.review.replace(
            runs.map(|run| (run, self.review.labelled(run, label, run != at))).collect(),
        )?;
        let others = if family.is_empty() {
            String::new()
        } else {
            format!(", with {}", counted(family.len() as u64, "like run"))
        };
        say(format_args!("Saved as {}{others}.", views::verdict::styled(label)));
        self.replies.push(Reply { at, labelled: Some((label, before)) });
        let plateau = self.review.plateau();
        if let Some(news) = plateau.filter(|_| plateau != self.plateau) {
            say(views::review::plateau(news));
        }
        self.plateau = plateau;
        self.next()
    }

    /// Takes back the last reply, and returns its run.
    fn undo(&mut self) -> Result<Option<usize>> {
        let Some(Reply { at, labelled }) = self.replies.pop() else { return Ok(None) };
        match labelled {
            Some((_, before)) => self.review.replace(before).map(drop)?,
            None => self.review.set_skipped(at, false),
        }
        self.review.forget_steadiness();
        say("Undone.");
        Ok(Some(at))
    }
}
