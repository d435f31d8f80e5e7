"""Paired training experiments, from a study file to computed verdicts. See docs/studies.md."""
