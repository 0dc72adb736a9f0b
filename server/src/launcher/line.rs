//! Reads a user's command line far enough to put the rank wrapper in front of each program.

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader};

use anyhow::{Context, Result, bail, ensure};

use super::identify;
use super::table::{DONAU, FLUX, Launcher, MPIEXEC, PLAIN, TORCHRUN, UNKNOWN, lists};
use crate::program;

pub struct Line {
    pub launcher: &'static Launcher,
    /// The number of ranks, if the line states it.
    pub count: Option<u32>,
    words: Vec<OsString>,
    /// Where each rank's own command starts: several for MPMD.
    starts: Vec<usize>,
    /// The word that states the number of ranks, and the length of what precedes the number in it.
    count_at: Option<(usize, usize)>,
    /// Where the launcher's first options start.
    options_at: usize,
    /// Those that the line names, or its host file does.
    pub hosts: Vec<String>,
    /// Why the launcher or a program cannot be run.
    pub missing: Vec<String>,
}

/// One launcher's options, up to a program.
#[derive(Default)]
struct Options {
    end: usize,
    count: Option<u32>,
    count_at: Option<(usize, usize)>,
    hosts: Vec<String>,
    relocated: bool,
}

impl Line {
    /// `named` is the word given by `--program`. Fails if the launcher or a program is missing.
    pub fn parse(words: &[OsString], named: Option<&str>, search_path: Option<&OsStr>) -> Result<Self> {
        let line = Self::read(words, named, search_path)?;
        ensure!(line.missing.is_empty(), line.missing.join("\n"));
        Ok(line)
    }

    pub fn read(words: &[OsString], named: Option<&str>, search_path: Option<&OsStr>) -> Result<Self> {
        let first = words.first().context("there is no command to run")?;
        let exists = |word: &OsStr| program::find(word, search_path).is_some();
        let is_named = |word: &OsString| {
            named.is_some_and(|named| word == named || program::same_file(word.as_ref(), named.as_ref()))
        };
        let named_from = |from: usize| (from..words.len()).find(|&index| is_named(&words[index]));
        let mut line = Self {
            launcher: &PLAIN,
            count: Some(1),
            words: words.to_vec(),
            starts: vec![0],
            count_at: None,
            options_at: 1,
            hosts: Vec::new(),
            missing: Vec::from_iter((!exists(first)).then(|| program::not_found(first))),
        };

        let Some((launcher, mut from)) = find_launcher(words, search_path)? else {
            let is_script = program::find(first, search_path).is_some_and(|path| !program::elf::is_elf(&path));
            if let Some(start) = named_from(1).filter(|_| !is_script && !program::is_wrapper(first)) {
                (line.launcher, line.count, line.starts) = (&UNKNOWN, None, vec![start]);
                line.missing.extend((!exists(&words[start])).then(|| program::not_found(&words[start])));
            }
            return Ok(line);
        };
        (line.launcher, line.count, line.starts, line.options_at) = (launcher, Some(0), Vec::new(), from);
        loop {
            let options = read_options(launcher, words, from)?;
            let end = (from..words.len()).find(|&index| words[index] == ":").filter(|_| launcher.name != TORCHRUN.name);
            let limit = end.unwrap_or(words.len());
            let guess = Some(options.end).filter(|&start| start < limit);
            let start = match (guess, named_from(from).filter(|&index| index < limit)) {
                (Some(guess), Some(named)) if guess < named && exists(&words[guess]) => guess,
                (_, Some(named)) => named,
                (Some(guess), None) if options.relocated || launcher.name == TORCHRUN.name || exists(&words[guess]) => {
                    guess
                }
                (Some(guess), None) => {
                    let (cause, word) = (program::not_found(&words[guess]), words[guess].display());
                    line.missing.push(format!("{cause}. If {word} is not your program, name that with --program"));
                    guess
                }
                (None, None) => {
                    bail!("no program follows the options of {}; if one does, name it with --program", first.display())
                }
            };
            line.starts.push(start);
            line.count_at = options.count_at;
            line.hosts.extend(options.hosts);
            line.count = line.count.zip(options.count).and_then(|(sum, count)| sum.checked_add(count));
            match end {
                Some(colon) => from = colon + 1,
                None => break,
            }
        }
        if launcher.name == TORCHRUN.name && line.missing.is_empty() {
            line.spell_out_python(from, search_path)?;
        }
        Ok(line)
    }

    /// Each rank's own command: several for MPMD.
    pub fn commands(&self) -> impl Iterator<Item = &[OsString]> {
        self.starts.iter().filter_map(|&start| self.words[start..].split(|word| word == ":").next())
    }

    /// `words`, of which this is the reading, for another number of ranks.
    pub fn with_count(&self, words: &[OsString], count: u32) -> Result<Vec<OsString>> {
        let mut words = words.to_vec();
        match self.count_at.filter(|_| self.starts.len() == 1) {
            _ if self.count == Some(count) => {}
            Some((index, before)) => {
                words[index] = format!("{}{count}", &words[index].to_string_lossy()[..before]).into()
            }
            None if self.starts.len() == 1 && lists(self.launcher.counts, "n") => {
                words.splice(self.options_at..self.options_at, ["-n".into(), count.to_string().into()]);
            }
            None if self.launcher.name == PLAIN.name => {
                bail!("{count} ranks need a launcher, such as mpirun, in the command")
            }
            None => bail!("dbg cannot change the number of ranks in this command; change the command itself"),
        }
        Ok(words)
    }

    /// The user's words, with `wrapper` before each program.
    pub fn with_wrapper(&self, wrapper: &[OsString]) -> Vec<OsString> {
        let mut words = self.words.clone();
        for &start in self.starts.iter().rev() {
            words.splice(start..start, wrapper.iter().cloned());
        }
        words
    }

    /// torchrun would hand the wrapper to Python. So start Python as torchrun does, behind the wrapper.
    fn spell_out_python(&mut self, options: usize, search_path: Option<&OsStr>) -> Result<()> {
        let rest = self.words.split_off(self.starts[0]);
        if !self.words[options..].iter().any(|word| word == "--no-python" || word == "--no_python") {
            let python = python_of(&self.words[options - 1], search_path)
                .context("cannot tell which Python runs torchrun; set PYTHON_EXEC")?;
            let module = self.words.extract_if(options.., |word| word == "-m" || word == "--module").count() > 0;
            self.words.insert(options, "--no-python".into());
            self.starts[0] = self.words.len();
            self.words.extend([python, "-u".into()]);
            self.words.extend(module.then(|| "-m".into()));
        }
        self.words.extend(rest);
        Ok(())
    }
}

fn python_of(torchrun: &OsStr, search_path: Option<&OsStr>) -> Option<OsString> {
    std::env::var_os("PYTHON_EXEC").or_else(|| {
        let path = program::find(torchrun, search_path)?;
        let first = BufReader::new(std::fs::File::open(&path).ok()?).lines().next()?.ok()?;
        let named =
            first.strip_prefix("#!")?.split_whitespace().find(|word| program::file_name(word).starts_with("python"));
        // Where the path is too long for a `#!` line, pip writes a shell script beside its Python.
        named.map(OsString::from).or_else(|| Some(path.with_file_name("python3").into()))
    })
}

/// The launcher, which may stand behind `env`, `time` and the like, and where its options start.
fn find_launcher(words: &[OsString], search_path: Option<&OsStr>) -> Result<Option<(&'static Launcher, usize)>> {
    let reach = if program::is_wrapper(&words[0]) { words.len() } else { 1 };
    let at = |index: usize| Some((identify(&words[index], search_path)?, index + 1));
    Ok(match (0..reach).find_map(at) {
        Some((launcher, from)) if launcher.name == FLUX.name => {
            let run = (from..words.len()).find(|&index| words[index] == "run");
            Some((launcher, run.context("dbg starts Flux jobs with `flux run`")? + 1))
        }
        Some((launcher, from)) if launcher.name == DONAU.name => {
            let command = read_options(launcher, words, from)?.end;
            (command..words.len()).take(1).find_map(at).or(Some((launcher, from)))
        }
        other => other,
    })
}

fn read_options(launcher: &Launcher, words: &[OsString], from: usize) -> Result<Options> {
    let mut options = Options { end: from, ..Options::default() };
    let word_at = |index: usize| words.get(index).and_then(|word| word.to_str());
    while let Some(word) = word_at(options.end).filter(|word| word.starts_with('-')) {
        options.end += 1;
        if word == "--" {
            break;
        }
        let (name, attached) = split_option(launcher, word);
        ensure!(
            !lists(launcher.program_files, name),
            "with {word}, the programs are out of dbg's reach; put them on the command line, with ` : ` between them"
        );
        let next = word_at(options.end);
        options.relocated |= lists(launcher.relocating, name);
        if lists(launcher.counts, name) {
            options.count = attached.or(next).and_then(|value| value.parse().ok());
            options.count_at =
                attached.map(|value| (options.end - 1, word.len() - value.len())).or(next.map(|_| (options.end, 0)));
        }
        if let Some(value) = attached.or(next).filter(|_| !launcher.assignments.is_empty()) {
            options.hosts.extend(hosts(name, value));
        }
        let long_value = word.starts_with("--") && launcher.long_flags.is_some_and(|flags| !lists(flags, name));
        options.end += match () {
            () if attached.is_some() => 0,
            () if lists(launcher.twice_valued, name) => 2,
            () if lists(launcher.assignments, name) => 2 - usize::from(next.is_some_and(|next| next.contains('='))),
            () => usize::from(long_value || takes_value(launcher, name)),
        };
    }
    Ok(options)
}

/// Those that an option of an MPI launcher names, without their numbers of slots.
fn hosts(option: &str, value: &str) -> Vec<String> {
    let list = match () {
        () if lists("H host hosts hostlist", option) => value.replace(',', "\n"),
        () if lists("f hostfile machinefile", option) => std::fs::read_to_string(value).unwrap_or_default(),
        () => String::new(),
    };
    let host = |line: &str| Some(line.split_whitespace().next()?.split([':', '#']).next()?.to_owned());
    list.lines().filter_map(host).filter(|host| !host.is_empty()).collect()
}

fn takes_value(launcher: &Launcher, name: &str) -> bool {
    launcher.valued.iter().any(|list| lists(list, name))
}

/// An option's name, and the value attached to it as in `--np=4` or `-n4`.
fn split_option<'a>(launcher: &Launcher, word: &'a str) -> (&'a str, Option<&'a str>) {
    let bare = word.trim_start_matches('-');
    // The MPI launchers and Donau's spell long options with one dash, and do not bundle letters.
    let bundles = launcher.assignments.is_empty() && launcher.name != DONAU.name && !word.starts_with("--");
    let valued_letter =
        bare.char_indices().find(|&(at, _)| bare.get(at..=at).is_some_and(|letter| takes_value(launcher, letter)));
    match (valued_letter.filter(|_| bundles), bare.split_once('=')) {
        (Some((at, _)), _) => (&bare[at..=at], Some(&bare[at + 1..]).filter(|value| !value.is_empty())),
        (None, Some((name, value))) => (name, Some(value)),
        (None, None) => (bare, None),
    }
}

/// The command that DDT's `--np` and `--mpiargs` stand for.
pub fn ddt_command(count: Option<u32>, mpiargs: &str, program: &[OsString]) -> Result<Vec<OsString>> {
    let arguments = shell_words::split(mpiargs).context("--mpiargs has an unclosed quote")?;
    let mut words: Vec<OsString> = ["mpiexec".to_owned()].into_iter().chain(arguments).map(OsString::from).collect();
    match (count, read_options(&MPIEXEC, &words, 1)?.count) {
        (Some(count), None) => drop(words.splice(1..1, ["-n".into(), count.to_string().into()])),
        (Some(count), Some(other)) => {
            ensure!(count == other, "--np asks for {count} ranks and --mpiargs for {other}; drop one of them")
        }
        (None, _) => {}
    }
    words.extend_from_slice(program);
    Ok(words)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    /// The line with `W` for the wrapper, and the count; or the error.
    fn wrapped(line: &str, named: Option<&str>) -> String {
        let folder = tempfile::tempdir().unwrap();
        for name in "mpiexec orterun srun flux dsub torchrun tile.sh".split(' ') {
            std::fs::write(folder.path().join(name), "#!/opt/py/python3\n").unwrap();
            std::fs::set_permissions(folder.path().join(name), PermissionsExt::from_mode(0o755)).unwrap();
        }
        for (name, target) in [
            ("mpirun", "orterun"),
            ("a", "/bin/true"),
            ("b", "/bin/true"),
            ("env", "/bin/true"),
            ("aprun", "/bin/true"),
        ] {
            symlink(target, folder.path().join(name)).unwrap();
        }
        let words: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        match Line::parse(&words, named, Some(folder.path().as_os_str())) {
            Ok(line) => {
                format!("{} {:?}", line.with_wrapper(&["W".into()]).join(OsStr::new(" ")).display(), line.count)
            }
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_wrapper_goes_before_each_program() {
        for (expected, named) in [
            ("W a -n 3 Some(1)", None),
            ("W env X=1 a Some(1)", Some("a")),
            ("env X=1 mpirun -np 2 W a Some(2)", None),
            ("mpirun --mca btl self -x A=1 -d -c 4 W tile.sh a b Some(4)", None),
            ("mpirun -n 1 W a x : -n 3 -wdir /elsewhere W ./there Some(4)", None),
            ("mpiexec -genv A 1 -env B=2 -l -n 2 W a Some(2)", None),
            ("mpiexec -l --np 12 -ppn 12 --cpu-bind list:0-7:8-15 -envall -- W a Some(12)", None),
            ("mpiexec --novel 5 -n 2 W a None", Some("a")),
            ("srun -N2 -ln8 --mem 1G --exclusive --mpi=pmix -K W a -n 1 Some(8)", None),
            ("srun -n 2 W tile.sh a Some(2)", Some("a")),
            ("flux run -N 1 -n4 --label-io -o pty W a Some(4)", None),
            ("dsub -I -n name -nn 2 mpirun -n 4 W a Some(4)", None),
            ("aprun -n 4 W a None", Some("a")),
        ] {
            let line = expected.rsplit_once(' ').unwrap().0.replace("W ", "");
            assert_eq!(wrapped(&line, named), expected);
        }
    }

    #[test]
    fn torchrun_starts_python_behind_the_wrapper() {
        assert_eq!(
            wrapped("torchrun --standalone --nproc_per_node 2 -m train -m x", None),
            "torchrun --no-python --standalone --nproc_per_node 2 W /opt/py/python3 -u -m train -m x None"
        );
    }

    #[test]
    fn doubtful_lines_name_the_remedy() {
        assert!(wrapped("mpiexec --novel 5 a", None).contains("If 5 is not your program, name that with --program"));
        assert!(wrapped("mpirun -n 2", None).contains("no program follows"));
        assert!(wrapped("srun --multi-prog file", None).contains("on the command line"));
        assert!(wrapped("./absent", None).contains("./absent was not found"));
    }

    #[test]
    fn the_number_of_ranks_changes_in_place() {
        let changed = |line: &str| {
            let words: Vec<OsString> = line.split(' ').map(OsString::from).collect();
            let words = Line::read(&words, None, None).unwrap().with_count(&words, 12);
            words.map_or_else(|error| error.to_string(), |words| words.join(OsStr::new(" ")).display().to_string())
        };
        assert_eq!(changed("mpirun -np 2 a -np 2"), "mpirun -np 12 a -np 2");
        assert_eq!(changed("srun -ln8 a"), "srun -ln12 a");
        assert_eq!(changed("srun --ntasks=8 a"), "srun --ntasks=12 a");
        assert_eq!(changed("flux run -N2 a"), "flux run -n 12 -N2 a");
        assert!(
            changed("a").contains("need a launcher")
                && changed("mpirun -n 1 a : -n 1 b").contains("change the command")
        );
    }

    #[test]
    fn damaged_lines_make_no_panic() {
        let samples = [
            "mpirun -np 2 -H n1:2,n2 -x A=b /bin/true : -n 1 /bin/true",
            "srun -ln8 --ntasks=4 -w n[1-2] /bin/true",
            "flux run -N2 /bin/true",
        ];
        crate::mutants::assert_mixed(crate::mutants::of(&samples).map(|line| {
            let words: Vec<_> = line.split(' ').map(OsString::from).collect();
            Line::read(&words, None, None)
                .inspect(|line| drop((line.with_count(&words, 3), line.with_wrapper(&words))))
                .is_ok()
        }));
    }

    #[test]
    fn ddt_words_pass_unchanged() {
        let command =
            |count, mpiargs| ddt_command(count, mpiargs, &["a".into()]).map(|words| words.join(OsStr::new("|")));
        assert_eq!(command(Some(4), "-l -env 'A=b c'").unwrap(), "mpiexec|-n|4|-l|-env|A=b c|a");
        assert_eq!(command(Some(4), "--np 4").unwrap(), "mpiexec|--np|4|a");
        assert!(command(Some(4), "--np 5").is_err());
    }
}
