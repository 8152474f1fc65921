"""Reopening a member whose results were lost or damaged after it had finished."""

import logging
from importlib.metadata import version

from dualiq.errors import DualiqError
from dualiq.files import PARTIAL
from dualiq.policy.storage import POLICY_FILE, check_model
from dualiq.training.folder import STATUS_FILE, Run, read_status
from dualiq.training.member import Member


def mend(member: Member, run: Run) -> None:
    """Without its status, a member resumes from its last checkpoint and writes everything anew."""
    for leftover in list(member.folder.rglob(f".*{PARTIAL}")):  # of a kill during a write
        if leftover.is_file():
            leftover.unlink()
    try:
        _check_results(member)
    except DualiqError as error:
        if run.release != version("dualiq"):
            raise DualiqError(
                f"{error} Only dualiq {run.release} can restore this run; or choose a new folder."
            ) from error
        if member.recipe.world:  # resuming needs the episodes' parts, which go at the finish
            raise DualiqError(
                f"{error} To train this seed again, move {member.folder} out of the run."
            ) from error
        logging.getLogger("dualiq").warning("%s Restoring seed %d.", error, member.seed)
        (member.folder / STATUS_FILE).unlink()


def _check_results(member: Member) -> None:
    status = read_status(member.folder)
    if status["state"] == "finished":
        # A status of an earlier release lists no models.
        for name in status.get("models", [POLICY_FILE] if member.recipe.method.policy else []):
            check_model(member.folder / name)
