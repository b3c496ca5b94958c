"""huggingface_hub's failures, as errors that name the cause and the remedy."""

import errno

from huggingface_hub import constants, errors

from workbench.errors import FaultError, WorkbenchError, one_line

_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.EFBIG)


class MissingFileError(WorkbenchError):
    """The folder or the repo has no such file, or there is no such repo."""


class HubAccessError(WorkbenchError):
    """The hub will not give this user the repo's files."""


class OfflineError(FaultError):
    """The file is not cached, and downloads are turned off."""


def is_missing_file(error: BaseException) -> bool:
    """Recognise any 404 but a missing repo's, since a mirror does not say what it lacks."""
    cause = _cause(error)
    return _status(cause) == 404 and not isinstance(cause, errors.RepositoryNotFoundError)


def explain(error: BaseException, repo: str, what: str) -> WorkbenchError:
    cause = _cause(error)
    status, failed = _status(cause), f"Could not download {what} from {repo}"
    if isinstance(cause, errors.GatedRepoError):
        return HubAccessError(
            f"The hub repo {repo} is gated. Ask for access at {constants.ENDPOINT}/{repo}, "
            f"then {_LOG_IN}."
        )
    if status == 404 or isinstance(
        cause, errors.RepositoryNotFoundError | errors.HFValidationError
    ):
        return MissingFileError(
            f"The hub has no repo {repo}. Check the name. If it is private, {_LOG_IN}."
        )
    if status in (401, 403):
        return HubAccessError(
            f"{failed}: access was refused (HTTP {status}). "
            f"Check that your token is valid and may read the repo: {_LOG_IN}."
        )
    if status == 429:
        return FaultError(
            f"{failed}: the hub is limiting this machine's requests (HTTP 429). "
            f"Try again later, or {_LOG_IN} for a higher limit."
        )
    if status:
        return FaultError(f"{failed}: the hub answered HTTP {status}. Try again later.")
    if isinstance(cause, errors.OfflineModeIsEnabled):
        return OfflineError(f"{failed}: HF_HUB_OFFLINE is set. Unset it, or give a local file.")
    if _is_disk_error(cause):
        return FaultError(
            f"{failed}: the cache cannot be written ({one_line(cause)}). "
            "Free some space, or set HF_HUB_CACHE to another folder."
        )
    return FaultError(f"{failed}: {one_line(cause)}. Check the connection, or give a local file.")


def _cause(error: BaseException) -> BaseException:
    """Unwrap the "not in the cache" error that huggingface_hub raises after a failed request."""
    is_wrapper = isinstance(error, errors.LocalEntryNotFoundError)
    return error.__cause__ if is_wrapper and error.__cause__ else error


def _status(error: BaseException) -> int | None:
    return error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None


def _is_disk_error(error: BaseException) -> bool:
    """Check the message too, since Xet gives the error number only there."""
    number = error.errno if isinstance(error, OSError) else None
    return any(number == code or f"(os error {code})" in str(error) for code in _DISK_ERRORS)
