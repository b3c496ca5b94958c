"""`check_model` passes the toy, and names the rule that each broken copy of it breaks."""

import inspect

import numpy as np
import pytest
import torch

from tests import toy
from workbench import plugins
from workbench.plugins import RuleError, check_model


def test_the_toy_keeps_every_rule():
    titles = check_model(toy.Toy, device="cpu")
    assert {title.split(",")[0] for title in titles} == {f"Rule {n}" for n in range(1, 7)}


def depends_on_the_batch(self, batch, generate=toy.ToyRunner.generate):
    generate(self, batch)
    batch[-1][0].frames[-1] += (len(batch) - 1) / 100


def clicks_at_each_join(self, batch, vocode=toy.ToyRunner.vocode):
    chunks = vocode(self, batch)
    for chunk in chunks:
        chunk.samples[0] += 0.002
    return chunks


def speaks_whole_text_otherwise(self):
    self.last_frame = 0.5


def changes_each_stream_in_turn(self, batch, generate=toy.ToyRunner.generate):
    for member in batch:
        generate(self, [member])


def allocates_after_changing_streams(self, batch, generate=toy.ToyRunner.generate):
    torch.zeros(3)
    generate(self, batch)
    torch.zeros(3)


def draws_noise_from_a_generator(self, next_frame=toy.ToyStream.next_frame):
    rng = vars(self).setdefault("rng", np.random.default_rng(self.seed))
    return next_frame(self) + rng.normal() / 10


def holds_its_history(self):
    return 80_000 * self.frames_made + 8 * len(self.codes) if self.codes or self.frames else 0


@pytest.mark.parametrize(
    ("owner", "name", "fault", "rule", "says"),
    [
        (toy.ToyRunner, "generate", depends_on_the_batch, 1, "beside others"),
        (toy.ToyRunner, "vocode", clicks_at_each_join, 2, "in chunks of"),
        (toy.ToyStream, "expect_whole_text", speaks_whole_text_otherwise, 3, "pieces"),
        (toy.ToyStream, "close", lambda self: None, 4, "held_bytes was not 0"),
        (toy.ToyRunner, "generate", changes_each_stream_in_turn, 5, "`generate` had raised"),
        (toy.ToyRunner, "generate", allocates_after_changing_streams, 5, "`generate` had raised"),
        (toy.ToyStream, "next_frame", draws_noise_from_a_generator, 5, "`generate` had raised"),
        (toy.ToyStream, "held_bytes", property(holds_its_history), 6, "more than its estimate"),
    ],
)
def test_a_broken_rule_is_named(monkeypatch, owner, name, fault, rule, says):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(RuleError, match=f"Rule {rule}, .*{says}"):
        check_model(toy.Toy, rules=[rule], device="cpu")


def test_only_the_broken_rules_are_named(monkeypatch):
    monkeypatch.setattr(toy.ToyRunner, "generate", changes_each_stream_in_turn)
    with pytest.raises(AssertionError) as caught:
        check_model(toy.Toy, device="cpu")
    assert [line[:6] for line in str(caught.value).splitlines()[1:]] == ["Rule 5"]


def test_all_of_the_contract_has_docstrings():
    public = [getattr(plugins, name) for name in plugins.__all__ if name != "Policy"]
    methods = [
        member
        for kind in (plugins.Model, plugins.Runner, plugins.Stream, plugins.Footprint)
        for name, member in inspect.getmembers(kind)
        if not name.startswith("_") and (inspect.isroutine(member) or isinstance(member, property))
    ]
    assert len(methods) > 30
    bare = [each for each in [*public, *methods] if not each.__doc__]
    generated = [e for e in public if (e.__doc__ or "").startswith(f"{e.__name__}(")]
    assert bare + generated == []
