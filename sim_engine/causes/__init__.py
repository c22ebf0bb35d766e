"""Why jobs wait: every second of a replay's waiting by cause, and what stood idle meanwhile.

`observer.Observer` is the way in, and `kinds` and `results` describe what it returns. No replay imports this folder.
"""
