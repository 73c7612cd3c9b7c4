"""Keeping to a rate limit or a budget.

`rate_limit` is the queue, and does all the waiting. It asks `pacer` when the next request may go. The pacer joins the
caller's ceilings, the limits in `headers`, and the `adaptive` limit, whose two numbers are in `estimates`. `blame` says
which 429s to learn from. All but the queue are told the time, so tests can run them on a simulated clock.

`meter` is apart from these: it counts tokens and dollars.
"""
