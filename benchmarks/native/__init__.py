"""Each wire written by hand, with the least code that gets a reply: no types, retries or checks.

Every module has the same names:

PATH, STREAM_PATH, STREAM_FIELDS, HEADERS, EVENT_END  how to ask, and what separates a stream's events
HISTORY                                               the body's field that holds the turns
make_body(request, model)                             from Chat dicts; never measured
read_reply(body), read_event(event, pieces)           the text and the tool call's arguments
answer_call(body, result)                             the turns that a tool loop appends
attach(text, encoded)                                 a user turn with a base64 PDF
"""
