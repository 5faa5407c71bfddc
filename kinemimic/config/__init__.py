"""From words and files to frozen, typed settings. Every key gets its value here."""
