"""The CandidateSource ports over Nova: which hosts a server may take."""
