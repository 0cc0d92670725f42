# Each class, with the other emotions that are merged into it. Anything unlisted is dropped.

seven:
  description: the seven classes that most corpora share, as in speech-emotion-bench
  classes:
    angry: []
    disgusted: []
    fearful: []
    happy: []
    neutral: [calm, curious]
    sad: []
    surprised: []

four:
  description: IEMOCAP's usual four classes
  classes:
    angry: []
    happy: [excited]
    neutral: []
    sad: []
