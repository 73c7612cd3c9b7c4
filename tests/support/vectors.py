"""A vendor's answers to requests for embeddings. A text's vector starts with the number that ends the text."""

import base64
import struct


def numbered(count, words=""):
    return [f"{words} text {number}" for number in range(count)]


def positions(embeddings):
    return [int(vector[0]) for vector in embeddings.vectors]


def texts_of(body):
    return body.get("input") or [request["content"]["parts"][0]["text"] for request in body["requests"]]


def vectors_body(body):
    texts = texts_of(body)
    size = body.get("dimensions") or body.get("requests", [{}])[0].get("outputDimensionality") or 3
    numbers = [text.split()[-1] for text in texts]
    vectors = [[float(number) if number.isdigit() else 1.0, *[0.5] * (size - 1)] for number in numbers]
    if "requests" in body:
        return {"embeddings": [{"values": each} for each in vectors], "usageMetadata": {"promptTokenCount": len(texts)}}
    packed = [base64.b64encode(struct.pack(f"<{size}f", *each)).decode() for each in vectors]
    data = [{"index": index, "embedding": each} for index, each in enumerate(packed)]
    return {"data": data[::-1], "model": body["model"], "usage": {"prompt_tokens": len(texts)}}


def vectors(exchange):
    exchange.send(200, vectors_body(exchange.received.body))
