"""Images and files in a message."""

from __future__ import annotations

import base64
import json
import os
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote_to_bytes

from .base import Value, VendorData
from .errors import InvalidRequestError, malformed

if TYPE_CHECKING:
    from typing_extensions import Self

UNKNOWN_TYPE = "application/octet-stream"
_BYTE_ORDER_MARKS = (b"\xff\xfe", b"\xfe\xff")
_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8",
    "image/webp": rb".{8}WEBP",
    "application/pdf": rb"%PDF",
    "image/heic": rb".{4}ftyphei[cx]",
    "image/heif": rb".{4}ftypmif1",
    "image/avif": rb".{4}ftypavi[fs]",
    "image/bmp": rb"BM.{4}\0{4}",
    "image/tiff": rb"II\*\0|MM\0\*",
    "audio/wav": rb"RIFF.{4}WAVE",
    "audio/mpeg": rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "audio/aac": rb"\xff[\xf0\xf1\xf8\xf9]",
    "audio/flac": rb"fLaC[\0\x80]",
    "audio/aiff": rb"FORM.{4}AIF[FC]",
    "audio/mp4": rb".{4}ftypM4[AB]",
}
# These hold sound or video alike, so a file's name says more than its first bytes.
_CONTAINERS = {
    "audio/ogg": rb"OggS\0",
    "video/quicktime": rb".{4}ftypqt",
    "video/mp4": rb"\0\0..ftyp",
    "video/webm": rb"\x1a\x45\xdf\xa3",
    "video/x-msvideo": rb"RIFF.{4}AVI ",
}
_NOT_IN_TEXT = r"[\x00-\x06\x0e-\x19\x1c]"  # logs have bells and escapes, and some tables have separators
_MISSPELT = {
    **dict.fromkeys(("image/jpg", "image/pjpeg"), "image/jpeg"),
    **dict.fromkeys(("audio/x-wav", "audio/wave", "audio/vnd.wave"), "audio/wav"),
    "audio/mp3": "audio/mpeg",
    "audio/x-flac": "audio/flac",
    "audio/x-aiff": "audio/aiff",
    "application/x-pdf": "application/pdf",
}


def _decode_base64(text: str) -> bytes:
    """It takes either alphabet, padded or not."""
    return base64.b64decode(text.replace("-", "+").replace("_", "/") + "==")


def _type_by_content(data: bytes, signatures: dict[str, bytes] = _SIGNATURES) -> str | None:
    return next((kind for kind, signature in signatures.items() if re.match(signature, data, re.DOTALL)), None)


def type_by_name(name: str) -> str | None:
    import mimetypes

    guessed = mimetypes.guess_type(name.partition("?")[0])[0]
    return guessed and _MISSPELT.get(guessed, guessed)


def _type_of_file(name: str | None, data: bytes) -> str:
    """Logs, settings and source code have no registered type or a misleading one, and are text if they have no NUL."""
    by_name = type_by_name(name or "") or UNKNOWN_TYPE
    if container := _type_by_content(data, _CONTAINERS):
        return by_name if by_name.startswith(("audio/", "video/")) else container
    if not name or by_name.startswith(("text/", "image/", "audio/", "application/pdf")):
        return by_name
    return "text/plain" if b"\0" not in data or data.startswith(_BYTE_ORDER_MARKS) else by_name


class _Content:
    """One content in up to three forms, each made once. Copies of a part share it."""

    __slots__ = ("base64", "data", "data_url", "derived")

    def __init__(self, data: bytes | None = None, base64: str | None = None, data_url: str | None = None) -> None:
        self.data = data
        self.base64 = base64
        self.data_url = data_url
        self.derived: dict[str, Any] = {}  # what is worked out from the bytes, whatever their stated type


class Media(Value):
    """Bytes or a URL, with a media type."""

    __slots__ = ("_content", "detail", "filename", "media_type", "native", "url")
    __match_args__ = ("data", "url", "media_type", "filename")

    def __init__(
        self,
        data: bytes | None = None,
        url: str | None = None,
        media_type: str | None = None,
        filename: str | None = None,
    ) -> None:
        kind = type(self).__name__
        if (data is None) == (url is None):
            raise InvalidRequestError(f"{kind} takes either data= or url=; {kind}.from_path() reads a file")
        if data is not None and not isinstance(data, bytes | bytearray | memoryview):
            raise malformed("data", f"bytes (see url= and {kind}.from_path)", data)
        if url is not None and not (isinstance(url, str) and url.find(":", 2) > 0):
            raise malformed("url", f"a URL ({kind}.from_path reads a file)", url)
        for name, value in (("media_type", media_type), ("filename", filename)):
            if value is not None and not isinstance(value, str):
                raise malformed(name, "a string", value)
        self._content = _Content(None if data is None else bytes(data))
        self.url = url and url.strip()
        self.filename = filename
        self.detail: str | None = None  # OpenAI's resolution hint
        self.native: VendorData | None = None
        if self.url and self.url.startswith("data:"):
            stated = self._take_data_url(self.url)
            media_type = media_type or stated
        self._set_type(media_type)

    def _take_data_url(self, url: str) -> str:
        comma = url.find(",")
        if comma < 0:
            raise malformed("url", "a data URL with a comma before its data", url)
        media_type, *parameters = url[len("data:") : comma].split(";")
        if "base64" not in parameters:
            self._content = _Content(unquote_to_bytes(url[comma + 1 :]))
        elif parameters == ["base64"] and media_type and media_type.islower() and media_type not in _MISSPELT:
            self._content = _Content(data_url=url)  # as we would write it, so it need not be cut apart
        else:
            self._content = _Content(base64=url[comma + 1 :])
        self.url = None
        return media_type

    def _set_type(self, stated: str | None) -> None:
        if self.url is None and not stated:
            stated = _type_by_content(self.data or b"") or _type_of_file(self.filename, self.data or b"")
        stated = stated and stated.partition(";")[0].strip().lower()
        self.media_type = _MISSPELT.get(stated, stated) if stated else None

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], media_type: str | None = None) -> Self:
        """Read a file. Its type comes from its content, or else from its name."""
        try:
            with open(os.path.expanduser(path), "rb") as file:
                data = file.read()
        except (OSError, ValueError) as error:
            raise InvalidRequestError(
                f"cannot read {os.fspath(path)}: {getattr(error, 'strerror', error)}",
                hint="Check the path and its permissions.",
            ) from None
        return cls(data, media_type=media_type, filename=os.path.basename(path))

    @classmethod
    def from_base64(cls, text: str, media_type: str | None, filename: str | None = None) -> Self:
        media = cls(b"", media_type=UNKNOWN_TYPE, filename=filename)
        media._content = _Content(base64=text)
        media._set_type(media_type)
        return media

    def as_its_type(self) -> Image | File:
        """An Image if the media type is an image's and a File if not, whichever it was given as."""
        kind = Image if (self.media_type or "").startswith("image/") else File
        if isinstance(self, Image | File) and (self.media_type is None or isinstance(self, kind)):
            return self
        twin = kind(b"", media_type=self.media_type, filename=self.filename)
        twin._content, twin.url = self._content, self.url
        return twin

    def as_its_content(self) -> Self:
        """A copy under the type that its first bytes show, if they contradict the stated one; or else itself."""
        stated = self.media_type or ""
        if not (stated in _SIGNATURES or stated == UNKNOWN_TYPE or stated.startswith("image/")):
            return self
        shown = _type_by_content(self._first_bytes())
        if shown is None or shown == stated:
            return self
        twin = type(self)(b"", media_type=shown, filename=self.filename)
        content = self._content
        twin._content = _Content(content.data, self.base64 if content.data is None else content.base64)
        twin._content.derived = content.derived
        twin.detail = self.detail
        twin.native = self.native if shown.partition("/")[0] == stated.partition("/")[0] else None
        return twin

    def as_plain_text(self) -> File:
        """A text file as `text/plain` in UTF-8 with Unix line ends, however it was saved."""
        derived = self._content.derived
        if "plain" not in derived:
            data = self.text.replace("\r\n", "\n").encode(errors="replace")
            derived["plain"] = _Content(self.data if data == self.data else data)
        twin = File(b"", media_type="text/plain", filename=self.filename)
        twin._content = derived["plain"]
        return twin

    @property
    def size(self) -> int:
        """The number of its bytes, found without decoding them. It is 0 for a URL."""
        content = self._content
        if content.data is not None:
            return len(content.data)
        text = content.base64 or content.data_url or ""
        start = 0 if content.base64 else text.find(",") + 1
        return (len(text) - start - text[-2:].count("=")) * 3 // 4

    @property
    def digest(self) -> str:
        """The SHA-256 of its bytes, which are read once."""
        import hashlib

        derived = self._content.derived
        if "digest" not in derived:
            try:
                data = self.data or b""
            except InvalidRequestError:  # whoever needs the bytes reports that
                data = self.base64.encode(errors="replace")
            derived["digest"] = hashlib.sha256(data).hexdigest()
        digest: str = derived["digest"]
        return digest

    @property
    def page_count(self) -> int:
        """The pages of a PDF, counted once. It is 0 for another file, or if their list is compressed."""
        derived = self._content.derived
        if "pages" not in derived:
            try:
                data = (self.data or b"") if self._first_bytes().startswith(b"%PDF") else b""
            except InvalidRequestError:  # whoever needs the bytes reports that
                data = b""
            derived["pages"] = len(re.findall(rb"/Type\s*/Page\b", data))
        count: int = derived["pages"]
        return count

    @property
    def is_empty(self) -> bool:
        """Whether it has neither a URL nor a byte."""
        content = self._content
        return not (self.url or content.data or content.base64 or (content.data_url or ",")[-1] != ",")

    @property
    def holds_text(self) -> bool:
        """Whether its bytes are Unicode text. Browsers call a CSV a spreadsheet, and TypeScript a video."""
        if self.url or (isinstance(self, Image) and self.media_type in _SIGNATURES):
            return False
        if _type_by_content(self._first_bytes()):
            return False
        try:
            text = self.text
        except InvalidRequestError:
            return False
        is_pdf = self.media_type == "application/pdf" and "%PDF" in text[:1024]  # other bytes may come first
        has_nul = b"\0" in (data := self.data or b"") and not data.startswith(_BYTE_ORDER_MARKS)
        return bool(text) and not (is_pdf or has_nul or re.search(_NOT_IN_TEXT, text))

    def _first_bytes(self) -> bytes:
        """Enough to tell the type by, without decoding the rest."""
        content = self._content
        if content.data is not None:
            return content.data
        text = content.base64 or (content.data_url or "")[:256].partition(",")[2]
        try:
            return _decode_base64(text[:24])
        except ValueError:
            return b""

    @property
    def data(self) -> bytes | None:
        content = self._content
        if content.data is None and self.url is None:
            try:
                content.data = _decode_base64(self.base64)
            except ValueError as error:
                raise InvalidRequestError(f"the data of an attachment is not base64: {error}") from None
        return content.data

    @property
    def base64(self) -> str:
        content = self._content
        if content.base64 is None:
            url = content.data_url
            content.base64 = url.partition(",")[2] if url else base64.b64encode(content.data or b"").decode()
        return content.base64

    @property
    def text(self) -> str:
        """The content of a text file, in the Unicode encoding that it was saved in."""
        data = self.data or b""
        try:
            return data.decode(json.detect_encoding(data))
        except UnicodeDecodeError as error:
            raise InvalidRequestError(
                f"{self.filename or 'a text file'} is neither UTF-8 nor UTF-16 text: see its byte {error.start}",
                hint="Save it as UTF-8.",
            ) from None

    @property
    def any_url(self) -> str:
        """The URL, or the content as a data URL."""
        if self.url is not None:
            return self.url
        if self._content.data_url is None:
            self._content.data_url = f"data:{self.media_type};base64,{self.base64}"
        return self._content.data_url

    def _key(self) -> tuple[object, ...]:
        return self.url or self.base64, self.media_type, self.filename

    def __repr__(self) -> str:
        source = f"url={self.url!r}" if self.url else f"data=<{self.size} bytes>"
        return f"{type(self).__name__}({source}, media_type={self.media_type!r})"


class Image(Media):
    """An image, from `data=` bytes, a `url=` that the provider fetches, or `from_path`."""

    __slots__ = ()


class File(Media):
    """A PDF or another file, from `data=` bytes, a `url=` that the provider fetches, or `from_path`."""

    __slots__ = ()
