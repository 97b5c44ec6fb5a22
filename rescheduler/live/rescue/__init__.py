"""The writes with which a rescue wraps its moves: tolerations, holds, nominations, dry runs and the ledger's charge.

Read `actions.py` first: it maps each phase of a rescue to its action.
"""
