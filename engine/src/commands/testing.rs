//! What the tests of the command families share.

use pinion_resp::{Value, split_words};

use crate::{Settings, Standalone};

impl Standalone {
    /// An engine that records effects.
    pub(crate) fn recording(now_ms: i64) -> Self {
        Self::new(1, Settings { records_effects: true, ..Settings::default() }, now_ms)
    }

    /// The effects of the latest command, as inline commands.
    pub(crate) fn effects(&self) -> Vec<String> {
        let lines = self.outputs.effects.iter().map(|effect| {
            let bytes = &self.outputs.effect_bytes[effect.bytes.clone()];
            let (request, len) = Value::parse(bytes).unwrap().unwrap();
            assert_eq!(len, bytes.len());
            request.to_string().replace(['[', ']', '"', ','], "")
        });
        lines.collect()
    }

    /// Runs an inline command, which may block, and returns its effects.
    pub(crate) fn effects_of(&mut self, line: &str) -> Vec<String> {
        self.execute(split_words(line.as_bytes()).unwrap().as_request(), &mut Vec::new());
        self.effects()
    }
}
