"""Random profiles: real ones with values changed, keys added, YAML's features used, or damage."""

import yaml

from tests.planning.samples import THEIRS, VERSION_1
from workbench.models.catalog import CATALOG
from workbench.planning.profiles import shipped

SEEDS = [THEIRS, THEIRS, VERSION_1, *(path.read_text() for path in shipped().values())]
FRACTIONS = "0.5 0.05 0.3 0.9 1 0.999999999 1.0e-9 1.0e-300 5.0e-324 '0.4'".split()
COUNTS = "1 2 3 17 256 1024 0x10 '8' 4.0 1099511627776".split()
SIZES = "1MiB 100MiB 3GiB 8GB 24GiB 1000000001 1024TiB 1.0e+10".split()
MODELS = [*CATALOG, *(entry.hub_id for entry in CATALOG.values())]
POOL = "stages.generation.engine"
SOUND = {
    "model": MODELS,
    "memory": [*SIZES, "0.5", "80%", ".000000000001", ".000000001%"],
    "device": "cpu cuda cuda:7 auto".split(),
    "dtype": "auto float32 bfloat16".split(),
    "backend": ["native", "vllm"],
    "voice": ["ryan", "af_heart", "en_US-ljspeech-high", "a+b", "'yes'", "'1e3'"],
    "voices_dir": [".", "'~'", "..", "/no/such"],
    "language_model": ["owner/name", "."],
    "max_requests": COUNTS,
    "elastic": ["true"],
    "elastic_workers": COUNTS,
    "continuous_batch_sizes": ["[1]", "[1024]", "[4, 2, 4]", "[]", "!!set {1, 2}"],
    "chunks.max_s": FRACTIONS,
    "chunks.first_s": FRACTIONS,
    "models": ["{}", *(f"{{{model}: {{elastic: true}}}}" for model in MODELS)],
    "models.piper": ["{}", "null"],
    "models.rhasspy/piper-voices": ["{}"],
    "models.qwen3-tts.stages.tts_engine.gpu_memory_fraction": FRACTIONS,
    "name": ["a"],
    "config_cls": ["A"],
    f"{POOL}.mem_fraction_static": FRACTIONS,
    f"{POOL}.kv_cache_bytes": SIZES,
    **{f"{POOL}.{key}": COUNTS for key in "max_total_tokens max_running_requests".split()},
    f"{POOL}.cuda_graph_max_bs": COUNTS,
    f"{POOL}.cuda_graph_bs": ["[1]", "[1024]", "[4, 2, 4]", "[]"],
    "shared": ["[{select: {engine: true}, engine: {mem_fraction_static: 0.5}}]", "[]"],
    **{
        f"stages.{stage}.{key}": values
        for stage in ("conditioning", "generation", "vocoder")
        for key, values in {
            "gpu_memory_fraction": FRACTIONS,
            "total_reserve_bytes": SIZES,
            "factory.max_batch_size": COUNTS,
        }.items()
    },
}
ODD = [
    *r"""null yes 0 -1 -0.0 .nan .inf -.inf 1e999 1.0e+999 '' [] {} [[1]] 2031-03-14 1:30 0o7 1_0
    = << *a "\0" "\ud800" "\udc80" "\Uffffffff" "a\nb" "\x85" "\xa0"
    ٣ ~nobody/x a/b/c ../x""".split(),
    *"""&a {}|&a [*a]|{<<: *a}|{<<: [1]}|{1: 2}|{null: 1}|{[a]: 1}|{"a\\nb": 1}|{2031-03-14: 1}
    |!!set {a}|!!binary cGlwZXI=|!!binary /w==|!!omap [a: 1]|!!pairs [a: 1]|!!int x|!!int ''
    |!!float ''|!!bool x|!!timestamp x|!!str {}|!!map a|!!seq a|!!null a|!mine a|!!python/tuple [1]
    |{!!binary cGlwZXI=: {}}|!!int {=: 1}|!!timestamp {=: 1}|2031-03-14 01:02:03 +99""".split("|"),
    "9" * 400,
    "9" * 5000,
    "0x" + "f" * 5000,
    "1" + ":59" * 300 + ".5",
    f"{{? 0x{'f' * 5000} : 1}}",
    "x" * 300,
]
SCRAPS = [*":-[]{}&*!\n '\"?~%\t\0\ufeff", "<<: ", "\n  ", "---\n", "&a ", "*a"]
ENCODINGS = ["utf-8"] * 6 + ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]


def any_profile(rng):
    tree = yaml.safe_load(rng.choice(SEEDS))
    if "config_cls" in tree:
        tree["model"] = tree.pop("model_path")
        tree["stages"]["generation"] = tree["stages"].pop("tts_generation")
    for _ in range(rng.randint(1, 4)):
        path = rng.choice(list(SOUND))
        keys, value = path.split("."), rng.choice(SOUND[path])
        if rng.random() < 0.25:
            keys, value = keys[: rng.randint(1, len(keys))], rng.choice(ODD).strip()
        _put(tree, keys, value)
    text = _write(tree, rng, "")
    if "config_cls" in tree:
        text = text.replace("model:", "model_path:", 1).replace("generation:", "tts_engine:")
    if rng.random() < 0.1:
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(SCRAPS) + text[at + rng.randrange(12) :]
    return text.encode(rng.choice(ENCODINGS), errors="replace")


def _put(tree, keys, value):
    for key in keys[:-1]:
        if not isinstance(tree.get(key), dict):
            tree[key] = {}
        tree = tree[key]
    tree[keys[-1]] = value


def _write(tree, rng, indent):
    """Values are YAML already. Some mappings go through a merge key."""
    if not isinstance(tree, dict):
        return f" {'null' if tree is None else tree}\n"
    if rng.random() < 0.1:
        return f"\n{indent}<<: &m{rng.getrandbits(30)}{_write(tree, rng, indent + '  ')}"
    lines = (f"{indent}{key}:{_write(value, rng, indent + '  ')}" for key, value in tree.items())
    return "\n" + "".join(lines)
