"""What differs between compiled programs, whatever their ops are called and however they are fused.

Nothing here needs events.
"""
