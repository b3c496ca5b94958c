"""An estimate's range: the same work again, under the hopeful and the cautious assumptions."""

from workbench.lab.load import Load
from workbench.lab.load_generator import run_load
from workbench.lab.progress import ProgressTracker
from workbench.lab.run import RangeEnd, Run
from workbench.lab.targets import Target


def run_with_range(target: Target, load: Load, tracker: ProgressTracker, name: str = "") -> Run:
    """As `run_load`. If the target is an estimate, the run also has the ends of its range."""
    ends = target.range_ends()
    part = 1 / (1 + len(ends))
    run = run_load(target, load, tracker.subtask(0, part), name)
    for done, (outlook, end) in enumerate(ends.items(), start=1):
        subtask = tracker.subtask(done * part, (done + 1) * part, outlook)
        other = run_load(end, load, subtask, keeps_frames=False)
        if not other.is_cancelled:
            setattr(run.simulated, outlook, RangeEnd.model_validate(other.figures))
    return run
