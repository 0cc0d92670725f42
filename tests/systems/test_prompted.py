import tonebench
from tonebench.corpora.audit import audit_corpus
from tonebench.models.chat import Chat, Reply
from tonebench.systems.prompted import Prompted
from tonebench.systems.prompts import BUILT_IN
from tonebench.systems.specification import Specification


class RecordingChat(Chat):
    """It fails its first request, and answers calm to the others."""

    def __init__(self):
        super().__init__({"model": "recording"})
        self.texts = []

    def answer(self, requests, keep):
        for request in requests:
            reply = Reply("FINAL_LABEL: calm") if self.texts else Reply(failure="a time-out")
            self.texts.append(request.text)
            keep(request, reply)
            yield 1


def test_with_prompt_asks_in_other_words_and_shares_the_chat_and_failures(clips, fresh_cache):
    audit = audit_corpus(tonebench.load(clips))
    chat = RecordingChat()
    original = Prompted(Specification("test"), chat, "a recording", (), None)
    classes = ["angry", "calm", "sad"]

    reworded = original.with_prompt(BUILT_IN["t"], classes)
    reworded.check(audit)
    reworded.prepare(audit.clips)
    predictions = reworded.fit(audit.clips, seed=0).predict(audit.clips)

    assert chat.texts == [BUILT_IN["t"].text(classes)] * len(clips)
    assert predictions["prediction"].value_counts().to_dict() == {"calm": len(clips) - 1}
    [finding] = original.findings(audit, audit.clips)
    assert "failed 1 request" in finding.message
    assert original.provenance()["requests"] == len(clips)

    original.fit(audit.clips, seed=0).predict(audit.clips[:1])
    assert chat.texts[-1] == BUILT_IN["direct"].text(["angry", "sad"])
