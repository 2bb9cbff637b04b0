"""Decides which files are captures, and groups them by their folders and manifests.

It reads no event: `store/runs` then divides a group into runs by what its captures hold.
Where there is no capture at all, `dumps` groups the compiled programs instead.
"""
