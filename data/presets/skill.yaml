# Up to 5 s of clips, on level ground. The keys' own defaults are tuned for this, so it sets none.
