"""Training logs: writing, reading, judging and plotting them. Needs neither torch nor MPI."""

LOG_NAME = "agent0_log.txt"
PLOT_NAME = "agent0_log.png"  # left beside the log when a run ends
FALLS_NAME = "agent0_falls.jsonl"  # beside the log of a tracking run
RESULT_NAME = "agent0_result.json"  # why a run ended, and which policy it saved
COLUMN_WIDTH = 25
LOG_VERSION = 1
VERSION_COLUMN = "Log_Version"  # always the last; DeepMimic's logs lack it
MAX_LOG_BYTES = 8 * 2**30  # about six million rows of ours
