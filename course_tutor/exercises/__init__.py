"""One module a chapter, named ch<chapter>.py. Its `EXERCISES` lists the chapter's exercises in order."""
