"""The formats that we write and read back: annotations on nodes, the ledger, audit records and a snapshot's header.

Start with `base.py`. Every format has a version, and every later release must read what an earlier one stored.
"""
