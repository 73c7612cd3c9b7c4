"""The citations that stay in a message's vendor data, because they must go back as they came."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..annotations import Citation, Span, citation, in_document
from ..base import ANTHROPIC, CONVERSE, RESPONSES
from ..json import Json, at, objects
from ..messages import ChatMessage
from ..parts import Text, text_of


def citations_of(message: ChatMessage) -> list[Citation]:
    found: list[Citation] = []
    for part, offset in texts_with_offsets(message):
        if part.native and (read := _READERS.get(part.native.protocol)):
            found += read(part.native.fields, part.text, offset)
    if message.native:  # of a Chat dict
        found += read_annotations(message.native.fields.get("annotations"), text_of(message.parts))
    return [*found, *(message.cited or ())]


def texts_with_offsets(message: ChatMessage) -> Iterator[tuple[Text, int]]:
    """Each text part, with its offset in the message's text."""
    offset = 0
    for part in message.parts:
        if type(part) is Text:
            yield part, offset
            offset += len(part.text)


def read_annotations(annotations: object, text: str, offset: int = 0) -> Iterator[Citation]:
    """Those of OpenAI's two wires. The other kinds name files that the model made, and are no sources."""
    for annotation in objects(annotations):
        if annotation.get("type") == "url_citation":
            nested = annotation.get("url_citation")  # as on Chat
            yield _url_citation(nested if isinstance(nested, dict) else annotation, text, offset)
        elif annotation.get("type") == "file_citation":
            yield citation(None, annotation.get("filename"))


def _url_citation(fields: Json, text: str, offset: int) -> Citation:
    url, title = fields.get("url"), fields.get("title")
    start, end = _annotated_span(fields, text)
    if text.startswith(f"[[{title}]]", start, end):  # a footnote's number
        title = None
    return citation(url, title, fields.get("content"), (offset + start, offset + end))


def _annotated_span(fields: Json, text: str) -> Span:
    """No vendor says whether an emoji counts once or twice. The span is mostly a link, and that shows which."""
    start, end = fields.get("start_index"), fields.get("end_index")
    if type(start) is not int or type(end) is not int or start < 0:
        return 0, 0
    if not _is_link(text[start:end]) and not text.isascii():
        units = text.encode("utf-16-le", "replace")
        first, last = (len(units[: 2 * index].decode("utf-16-le", "ignore")) for index in (start, end))
        if _is_link(text[first:last]):
            return first, last
    return start, min(end, len(text))


def _is_link(words: str) -> bool:
    return words.startswith(("[", "([")) and words.endswith(")") and words.count("(") == words.count(")")


def _of_responses(fields: Json, text: str, offset: int) -> Iterator[Citation]:
    return read_annotations(at(fields, "content", "annotations"), text, offset)


def _of_anthropic(fields: Json, text: str, offset: int) -> Iterator[Citation]:
    for each in objects(fields.get("citations")):
        url, title = each.get("url") or each.get("source"), each.get("title") or each.get("document_title")
        cited = citation(url, title, each.get("cited_text"), (offset, offset + len(text)))
        yield in_document(cited, *map(each.get, ("document_index", "start_page_number", "end_page_number")))


def _of_converse(fields: Json, text: str, offset: int) -> Iterator[Citation]:
    for each in objects(fields.get("citations")):
        web = at(each, "location", "web")
        url, title = at(web, "url") or each.get("source"), each.get("title") or at(web, "domain")
        quote = "".join(str(piece.get("text") or "") for piece in objects(each.get("sourceContent")))
        page = at(each, "location", "documentPage")
        location = page or at(each, "location", "documentChar") or at(each, "location", "documentChunk")
        cited = citation(url, title, quote, (offset, offset + len(text)))
        yield in_document(cited, at(location, "documentIndex"), at(page, "start"), at(page, "end"))


_READERS: dict[str, Callable[[Json, str, int], Iterator[Citation]]] = {
    RESPONSES: _of_responses,
    ANTHROPIC: _of_anthropic,
    CONVERSE: _of_converse,
}
