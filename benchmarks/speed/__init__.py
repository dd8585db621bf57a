"""streamcp beside the fastest alternatives, through each of its interfaces."""
