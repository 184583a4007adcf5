//! Rewrites a pattern from RE2's syntax, which the flag service uses, into `regex-syntax`'s.
//!
//! The two mostly agree. In RE2 `\d`, `\s`, `\w` and `\b` are ASCII only, `\Q…\E` quotes, a stray
//! `{` is a literal, classes have no nesting or set operators, and there are octal escapes.

/// Returns `None` for what RE2 refuses and `regex-syntax` would not.
pub(super) fn translate(pattern: &str) -> Option<String> {
    let mut translator = Translator {
        rest: pattern,
        out: String::with_capacity(pattern.len() * 2),
    };
    translator.run()?;
    Some(translator.out)
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
}

impl<'a> Translator<'a> {
    fn run(&mut self) -> Option<()> {
        let mut after_repeat = false;
        while !self.rest.is_empty() {
            let repeat = self.repeat();
            match repeat {
                Some(_) if after_repeat => return None,
                Some(repeat) => self.out.push_str(repeat),
                None => self.atom()?,
            }
            after_repeat = repeat.is_some();
        }
        Some(())
    }

    /// Takes `*`, `+`, `?`, `{n}`, `{n,}` or `{n,m}`, and drops a `?` after it: whether a pattern
    /// matches does not depend on greed.
    fn repeat(&mut self) -> Option<&'a str> {
        let length = if self.rest.starts_with(['*', '+', '?']) {
            1
        } else {
            let inside = self.rest.strip_prefix('{')?;
            let after = inside.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
            let counts = inside
                .strip_suffix(after)
                .filter(|_| after.starts_with('}'))?;
            let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
            (is_count(least) && (most.is_empty() || is_count(most))).then_some(counts.len() + 2)?
        };
        let repeat = self.take(length)?;
        self.eat("?");
        Some(repeat)
    }

    fn atom(&mut self) -> Option<()> {
        if self.named_class() {
            return Some(());
        }
        match self.next()? {
            '\\' => self.escape()?,
            '[' => self.class()?,
            '(' => self.group()?,
            c @ (')' | '|' | '^' | '$' | '.') => self.out.push(c),
            c => self.literal(c),
        }
        Some(())
    }

    fn escape(&mut self) -> Option<()> {
        const ASSERTIONS: [(&str, &str); 4] = [
            ("A", r"\A"),
            ("z", r"\z"),
            ("b", r"(?-u:\b)"),
            ("B", r"(?-u:\B)"),
        ];
        if let Some((_, assertion)) = ASSERTIONS.into_iter().find(|(name, _)| self.eat(name)) {
            self.out.push_str(assertion);
        } else if self.eat("Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            regex_syntax::escape_into(quoted, &mut self.out);
        } else {
            let c = self.escaped_char()?;
            self.literal(c);
        }
        Some(())
    }

    fn escaped_char(&mut self) -> Option<char> {
        let is_octal = |c: char| c.is_digit(8);
        let from = self.rest;
        let code = |digits: &str, radix| {
            let unsigned = digits.chars().all(|c| c.is_digit(radix));
            char::from_u32(
                u32::from_str_radix(digits, radix)
                    .ok()
                    .filter(|_| unsigned)?,
            )
        };
        match self.next()? {
            // One digit other than 0 would be a back-reference.
            '1'..='7' if !self.rest.starts_with(is_octal) => None,
            '0'..='7' => {
                self.rest = from;
                code(
                    self.take(from.chars().take(3).take_while(|&c| is_octal(c)).count())?,
                    8,
                )
            }
            'x' if self.eat("{") => code(self.take_through('}')?, 16),
            'x' => code(self.take(2)?, 16),
            'a' => Some('\x07'),
            'f' => Some('\x0c'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            'v' => Some('\x0b'),
            c => (c.is_ascii() && !c.is_ascii_alphanumeric()).then_some(c),
        }
    }

    /// Takes a class such as `\d` or `\p{Greek}`, which reads the same inside brackets.
    fn named_class(&mut self) -> bool {
        const ASCII: [(&str, &str); 6] = [
            (r"\d", "[0-9]"),
            (r"\D", "[^0-9]"),
            (r"\s", r"[\t\n\f\r ]"),
            (r"\S", r"[^\t\n\f\r ]"),
            (r"\w", "[0-9A-Za-z_]"),
            (r"\W", "[^0-9A-Za-z_]"),
        ];
        if let Some((_, class)) = ASCII.into_iter().find(|(name, _)| self.eat(name)) {
            self.out.push_str(class);
            return true;
        }
        let from = self.rest;
        let found = self.unicode_class().is_some();
        if !found {
            self.rest = from;
        }
        found
    }

    fn unicode_class(&mut self) -> Option<()> {
        let negated = self.eat(r"\P");
        if !negated && !self.eat(r"\p") {
            return None;
        }
        let written = if self.eat("{") {
            self.take_through('}')?
        } else {
            self.take(1)?
        };
        let name = written.strip_prefix('^').unwrap_or(written);
        let open = if negated == (name == written) {
            r"\P{"
        } else {
            r"\p{"
        };
        let plain = name.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
        plain.then(|| self.out.extend([open, name, "}"]))
    }

    fn class(&mut self) -> Option<()> {
        let open = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(open);
        // The first item may be a literal `]`.
        self.class_item()?;
        while !self.eat("]") {
            self.class_item()?;
        }
        self.out.push(']');
        Some(())
    }

    fn class_item(&mut self) -> Option<()> {
        if let Some((name, rest)) = self
            .rest
            .strip_prefix("[:")
            .and_then(|at| at.split_once(":]"))
        {
            regex_syntax::ast::ClassAsciiKind::from_name(name.strip_prefix('^').unwrap_or(name))?;
            self.rest = rest;
            self.out.extend(["[:", name, ":]"]);
        } else if !self.named_class() {
            self.class_char()?;
            if !self.rest.starts_with("-]") && self.eat("-") {
                self.out.push('-');
                self.class_char()?;
            }
        }
        Some(())
    }

    fn class_char(&mut self) -> Option<()> {
        let c = if self.eat("\\") {
            self.escaped_char()?
        } else {
            self.next()?
        };
        self.literal(c);
        Some(())
    }

    /// Nothing is captured, since only whether the pattern matches is of interest.
    fn group(&mut self) -> Option<()> {
        if self.eat("?P<") || self.eat("?<") {
            let name = self.take_through('>')?;
            let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            (is_word && !name.is_empty()).then(|| self.out.push_str("(?:"))
        } else if self.eat("?") {
            let flags = self.take(self.rest.find([':', ')'])? + 1)?;
            let known = flags.chars().all(|c| "imsU-:)".contains(c));
            known.then(|| self.out.extend(["(?", flags]))
        } else {
            self.out.push_str("(?:");
            Some(())
        }
    }

    fn literal(&mut self, c: char) {
        // A bare `:` after a `[` would begin a POSIX class.
        if regex_syntax::is_meta_character(c) || c == ':' {
            self.out.push('\\');
        }
        self.out.push(c);
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next()?;
        self.rest = chars.as_str();
        Some(next)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.starts_with(prefix) && self.take(prefix.len()).is_some()
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    /// Takes everything up to `end`, and steps over that.
    fn take_through(&mut self, end: char) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }
}

fn is_count(digits: &str) -> bool {
    !matches!(digits.as_bytes(), [] | [b'0', _, ..]) && digits.bytes().all(|b| b.is_ascii_digit())
}
