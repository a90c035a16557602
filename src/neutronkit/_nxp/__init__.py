"""The hand-off to NXP's converter. Nothing here imports torch; only `worker` imports the SDK."""
