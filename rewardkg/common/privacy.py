"""The gate for what enters a record or a report: no credentials, and no path that shows a user's machine.

Records are committed and cannot be edited, and reports are passed round.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from rewardkg.common.findings import RewardKGError
from rewardkg.common.settings import project_folder

_END = r"""\s"'`<>"""
_ADDRESS_OR_PATH = re.compile(
    rf"(?P<address>\b(?!file:)[a-z][a-z0-9+.-]{{1,20}}://[^\s\"<>`]+)"
    rf"|(?:\bfile://|(?<![\w./\\)\]*<-]))(?P<path>(?:~|\.\.)?/[^{_END}/][^{_END}]*|(?:[A-Z]:[\\/]|\\\\\w)[^{_END}]+)",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"://([^/:@]+:(?!\d+[/?#])[^?#]*|[^/?#]*)@")  # the first, for a slash in the password
_PARAMETER = re.compile(r"(?<=[?&;#])([^=&;#?]+)=([^&;#]*)[&;]?")
_SECRET_NAME = re.compile(r"(?i)token|secret|passw|pwd|credential|signature|auth|session|jwt|key$|^(sig|code|pass)$")
_SECRET_OPTION = re.compile(r"(?i)(^|[_.-])(token|secret|password|passwd|(api|access|private|secret)_?key)$")
_PUBLIC_NAME = re.compile(r"(?i)run|experiment|id$|name|project|workspace|filter|tag|view")
_RANDOM = re.compile(r"(?=.*\d)[\w%+/=.-]{20,}")
# A ROS topic or a USD prim looks like a path too, but starts with no such folder.
_USUAL_ROOTS = {"home", "Users", "root", "tmp", "mnt", "media", "scratch", "opt", "srv", "var", "usr", "Volumes"}


def shareable(text: str) -> str:
    """An address loses its credentials. A path becomes relative if it is in the project, and else only its name."""
    if "/" not in text and "\\" not in text:
        return text
    for folder in (project_folder(), Path.home()):  # a space in one would end the path too soon
        if " " in str(folder):
            text = text.replace(f"{folder}{os.sep}", "" if folder == project_folder() else "~/")
    return _ADDRESS_OR_PATH.sub(_shareable_match, text)


def within_project(path: str) -> str | None:
    """Give a file's path from the working folder. None if it is outside the project. Links are not followed."""
    whole = Path(os.path.normpath(Path.cwd() / os.path.expanduser(path)))  # noqa: PTH111 (it takes any text)
    is_of_another_system = bool(PureWindowsPath(path).drive) and not whole.drive
    if is_of_another_system or not whole.is_relative_to(project_folder()):
        return None
    return Path(os.path.relpath(whole)).as_posix()


def refuse_private(name: str, data: Mapping[str, Any]) -> None:
    """A spec is recorded as it is, so it cannot be cleaned on the way."""
    for keys, text in _texts(data, ()):
        is_secret = "options" in keys and text and _SECRET_OPTION.search(str(keys[-1]))
        if is_secret or shareable(text) != text:
            raise RewardKGError(
                f"{name} cannot be recorded: `{'.'.join(map(str, keys))}` holds a credential, or a path of this "
                "machine, and a record is for good. Read secrets from the environment. Write a path from the working "
                "folder, as ./robot.xml, and for a file outside the project put a link to it there"
            )


def _shareable_match(found: re.Match[str]) -> str:
    if address := found["address"]:
        bare = _PARAMETER.sub(_public_parameter, _LOGIN.sub("://", address))
        return address if bare == address else bare.rstrip("?&;#").replace("?#", "#").replace("&#", "#")
    path = found["path"]
    if path.startswith("/"):
        top, _, rest = path[1:].partition("/")
        if not rest or not (top in _USUAL_ROOTS or os.path.isdir(f"/{top}")):  # noqa: PTH112 (it takes any text)
            return found[0]
    inside = within_project(path)
    if inside is not None and path.startswith(".."):
        return path
    return inside or PureWindowsPath(path).name


def _public_parameter(found: re.Match[str]) -> str:
    name, value = found.groups()
    is_secret = _SECRET_NAME.search(name) or (_RANDOM.fullmatch(value) and not _PUBLIC_NAME.search(name))
    return "" if is_secret else found[0]


def _texts(value: Any, keys: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], str]]:
    if isinstance(value, str):
        yield keys, value
    elif isinstance(value, Mapping | list | tuple):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _texts(part, (*keys, key))
