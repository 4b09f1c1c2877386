// Every library that has a file here.
UNPIN_LIBRARY(kStandardLibrary)
UNPIN_LIBRARY(kTorch)
UNPIN_LIBRARY(kTensorFlow)
UNPIN_LIBRARY(kJax)
UNPIN_LIBRARY(kNumpy)
UNPIN_LIBRARY(kIPython)
UNPIN_LIBRARY(kTestRunners)
