"""One conversation, in a process of its own: `worker PROVIDER ORIGIN upload|inline` prints its figures as JSON."""

import json
import random
import statistics
import sys
import time
import tracemalloc

SIZE = 40_000_000
QUESTIONS = 10


def main(provider: str, origin: str, way: str) -> None:
    import httpx

    from llmbridge import ChatMessage, Client, File

    upload_over = 1_000_000 if way == "upload" else None
    client = Client(provider, base_url=f"{origin}/v1", api_key="key", upload_over=upload_over, max_retries=0)
    client.chat([ChatMessage("user", [File(b"%PDF".ljust(1_000_001)), "Hello."])])  # loads the code
    history = [ChatMessage("user", [File(b"%PDF" + random.Random(0).randbytes(SIZE - 4)), "What was the revenue?"])]
    httpx.get(origin)

    tracemalloc.start()
    reply = client.chat(history)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    seconds = []
    for _ in range(QUESTIONS - 1):
        history += [reply.message, ChatMessage("user", "And the year before?")]
        start = time.process_time()
        reply = client.chat(history)
        seconds.append(time.process_time() - start)
    if reply.text != "Five." or any(each.lossy for each in reply.adjustments):
        sys.exit("the model was not asked about the file")
    sent = httpx.get(origin).json()
    print(json.dumps({"sent": sent / SIZE, "seconds": statistics.median(seconds), "copies": peak / SIZE}))


if __name__ == "__main__":
    main(*sys.argv[1:])
