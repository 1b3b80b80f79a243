import numpy as np

from voxlatch.recognition.recognizer import Recognizer
from voxlatch.text.digits import DigitAlignment
from voxlatch_trainer.data.utterances import UtteranceGenerator, read_word_utterances
from voxlatch_trainer.shipped import load_shipped_background
from voxlatch_trainer.training.enrollment_audio import EnrollmentAudio, find_speech_segments
from voxlatch_trainer.training.train_word_templates import fit_word_templates


def test_a_repeated_digit_is_not_absorbed_into_the_prompted_one(corpus):
    recognizer, utterances = (
        Recognizer(load_shipped_background()),
        read_word_utterances(corpus / "digits/mn-17"),
    )
    labeled = [(digit, samples) for digit, clips in utterances.items() for samples in clips[:3]]
    scorer = recognizer.template_scorer
    templates = fit_word_templates(scorer, EnrollmentAudio.from_words(labeled, recognizer.analyzer))
    generator = UtteranceGenerator(
        {digit: clips[3:] for digit, clips in utterances.items()}, np.random.default_rng(0)
    )

    def is_correct(prompt, spoken):
        (speech,) = find_speech_segments([generator.generate_utterance(spoken)], recognizer.analyzer)
        return recognizer.digit_check.is_correct(DigitAlignment(speech, prompt, templates, scorer))

    prompts = [[3, 0, 7, digit] for digit in range(10)]
    assert sum(is_correct(prompt, prompt) for prompt in prompts) >= 9
    assert not any(is_correct(prompt, [*prompt, prompt[-1]]) for prompt in prompts)
