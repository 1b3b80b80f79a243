"""Steps of `make models`: python -m scripts.make_models CORPUS STEP...

Steps keep their work in build/. One that is interrupted resumes from there; delete build/ to start again.
"""

import pickle
import sys
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from scripts.corpus import (
    CHILDREN,
    FIXTURE_DIRECTORY,
    FOLD_COUNT,
    build_augmenter,
    list_fold,
    list_learners,
    read_word_corpus_by_source,
    simulate_children,
)
from scripts.legacy_child_margins import apply_unknown_noise, raise_legacy_digit_thresholds
from voxlatch.audio.samples import RATE_HZ
from voxlatch.roster import model_file
from voxlatch.roster.atomic import write_atomically
from voxlatch.roster.legacy import models as legacy
from voxlatch.roster.legacy.phrase_features import compute_legacy_phrase_features
from voxlatch.roster.manifest import read_manifest
from voxlatch.roster.model_store import read_stored_background
from voxlatch_trainer.data.augment import Augmenter
from voxlatch_trainer.data.corpus import MIN_CALIBRATION_SPEAKERS, read_speakers, read_speech_by_speaker
from voxlatch_trainer.data.discovery import list_speaker_directories
from voxlatch_trainer.data.utterances import ENROLLMENT_UTTERANCE_COUNT, read_word_corpus
from voxlatch_trainer.papers import ubm
from voxlatch_trainer.shipped import DEFAULT_RECIPE, DOOR_RECIPES, get_shipped_path, load_shipped_background
from voxlatch_trainer.training import calibration_trials as audio
from voxlatch_trainer.training import train_text_checks as checks
from voxlatch_trainer.training.enroller import Enroller
from voxlatch_trainer.training.enrollment_audio import EnrollmentAudio
from voxlatch_trainer.training.frame_pairs import SPEEDS, FramePairSampler, extract_frame_pairs
from voxlatch_trainer.training.shared_microphone import measure_impostor_cosine
from voxlatch_trainer.training.train_calibration import build_uncalibrated, fit_calibration
from voxlatch_trainer.training.train_speaker_gmm import fit_speaker_gmm_background
from voxlatch_trainer.training.train_speech_detector import fit_speech_detector
from voxlatch_trainer.training.train_supervector import SupervectorTrainer
from voxlatch_trainer.training.train_word_templates import fit_word_templates

BUILD_DIRECTORY = Path("build")
FRAME_ENCODER_STEP_COUNT = 22_000
UBM_DURATION_S = 6  # of each speaker
SCORES = {"free": ["embedding", "gmm"], "digits": ["embedding", "gmm", "template"]}
SCORES["phrase"] = SCORES["digits"]
# No shared-microphone margin is added to these thresholds. At 0.8, some held-out speakers exceed the rate.
SHIPPED_CONFIDENCE = 0.9
LEGACY_MEASURES = ("log_duration", "shared_noise", "few_words", "adapted")


def write_shipped(name, model):
    get_shipped_path(name).write_bytes(model_file.encode_model(model))


def compute_once(name, compute):
    """Return the result of `compute`, which is kept in build/."""
    if not (path := BUILD_DIRECTORY / f"{name}.pickle").exists():
        print(name, flush=True)
        write_atomically(path, pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


def make_frame_encoder(corpus):
    from voxlatch_trainer.training.train_frame_encoder import fit_frame_encoder

    speakers = read_speech_by_speaker(
        [*list_speaker_directories(corpus / "background"), *list_speaker_directories(corpus / "sentences")]
    ).values()
    augmenter, rng = build_augmenter(corpus), np.random.default_rng(0)
    sampler = FramePairSampler(
        [extract_frame_pairs(samples, speed, augmenter, rng) for speed in SPEEDS for samples in speakers], rng
    )
    write_shipped("frame-encoder", fit_frame_encoder(sampler, FRAME_ENCODER_STEP_COUNT, rng))


def make_speech_detector(corpus):
    write_shipped(
        "speech",
        fit_speech_detector(read_speakers(corpus / "background"), build_augmenter(corpus, half=None)),
    )


def make_gmm(corpus):
    cohort = list(read_speech_by_speaker(list_learners(corpus, held_out=False)).values())
    trainer = SupervectorTrainer(
        read_speakers(corpus / "background"), cohort, build_augmenter(corpus, half=None)
    )
    write_shipped(DEFAULT_RECIPE, trainer.fit_background(()))


def make_papers_gmms(corpus):
    speakers = read_speakers(corpus / "background")
    for recipe in DOOR_RECIPES[1:]:
        write_shipped(recipe, fit_speaker_gmm_background(recipe, speakers, np.random.default_rng(0)))


def make_closed_set_ubm(corpus):
    speakers = read_speech_by_speaker(list_speaker_directories(corpus / "background")).values()
    excerpts = [samples[: UBM_DURATION_S * RATE_HZ].copy() for samples in speakers]
    ubm.SHIPPED_UBM_PATH.write_bytes(
        model_file.encode_model(ubm.fit_ubms(excerpts, np.random.default_rng(0)))
    )


def fit_different_phrases(corpus, recognizer):
    """The odd phrases of every speaker are compared, which leaves the even ones for measuring."""
    templates = {}
    for name, utterances in read_word_corpus(corpus / "phrases").items():
        for word in filter(lambda word: word % 2, utterances):
            labeled = [(0, samples) for samples in utterances[word][:ENROLLMENT_UTTERANCE_COUNT]]
            words = EnrollmentAudio.from_words(labeled, recognizer.analyzer)
            templates[name, word] = fit_word_templates(recognizer.template_scorer, words).phonetic[0]
    return checks.fit_different_phrases(templates)


def collect_greetings(corpus, recognizer, *arguments):
    digits, augmenter = read_word_corpus(corpus / "digits"), build_augmenter(corpus)
    return [
        greeting
        for speakers in read_word_corpus_by_source(corpus / "phrases").values()
        for greeting in checks.collect_greetings(recognizer, speakers, digits, augmenter, *arguments)
    ]


def fit_text_checks(corpus, left_out=frozenset()):
    recognizer, augmenter = Enroller(load_shipped_background()).recognizer, build_augmenter(corpus)
    greetings = compute_once("greetings", lambda: collect_greetings(corpus, recognizer))
    different_phrases = compute_once("different-phrases", lambda: fit_different_phrases(corpus, recognizer))
    margins = compute_once(
        "margins", lambda: checks.collect_margins(recognizer, read_word_corpus(corpus / "digits"), augmenter)
    )
    phrase_check = checks.fit_phrase_check(
        [greeting for greeting in greetings if not {greeting.speaker, greeting.owner} & left_out]
    )
    return (
        checks.fit_digit_check([row for row in margins if row.speaker not in left_out]),
        replace(phrase_check, different_phrases=different_phrases),
    )


def make_text_checks(corpus):
    write_shipped("text-checks", fit_text_checks(corpus))


def arrange_populations(corpus):
    """Return, by text type and population, the groups of speakers who are scored against each other.

    A population's second group is in a quieter room than its first.
    """
    rng, digits = np.random.default_rng(0), read_word_corpus_by_source(corpus / "digits")
    learners = read_speech_by_speaker(list_learners(corpus, held_out=True))
    digits["young"] = simulate_children(digits["ar"])
    phrases = read_word_corpus_by_source(corpus / "phrases")["ar"]

    def arrange(function, speakers, *arguments):
        return {name: function(speech, *arguments) for name, speech in speakers.items()}

    free = {
        "onemic": read_speech_by_speaker(list_speaker_directories(corpus / "onemic")),
        "children": {name: speech for name, speech in learners.items() if name in CHILDREN},
        "learners": {name: speech for name, speech in learners.items() if name not in CHILDREN},
    }
    return {
        "free": {
            name: [arrange(audio.split_free_speech, speakers)] * (1 + (name == "onemic"))
            for name, speakers in free.items()
        }
        | {source: [arrange(audio.join_digits, digits[source], "free", 2, rng)] for source in ("mn", "ar")},
        "digits": {
            source: [arrange(audio.join_digits, digits[source], "digits", 2, rng)] * (1 + (source == "ar"))
            for source in ("mn", "ar", "young")
        },
        "phrase": {
            "ar": [
                {name: audio.split_phrase(utterances[phrase]) for name, utterances in phrases.items()}
                for phrase in (3, 9)
            ],
            "mn": [
                arrange(audio.join_digit_phrase, digits["mn"], words) for words in ((3, 7), (9, 0, 4, 6, 1))
            ],
        },
    }


def select_few_speakers(populations):
    """Keep the real shared microphones alone, which are the hardest for a GMM."""
    return {
        text: {
            name: [dict(list(group.items())[:: 2 if name == "mn" else 1]) for group in groups]
            for name, groups in by_population.items()
            if name in ("onemic", "mn")
        }
        for text, by_population in populations.items()
    }


def collect_populations(corpus, name, background, populations, features_by_text):
    """Return the trial sets by text type and population."""
    calibrations = {text: build_uncalibrated(*features) for text, features in features_by_text.items()}
    enroller = Enroller(replace(background, calibrations=calibrations))
    augmenter = build_augmenter(corpus)

    def collect(text, population):
        seeds = (np.random.default_rng([*f"{text} {population}".encode(), index]) for index in range(9))
        groups = zip(populations[text][population], seeds, audio.ROOM_SNRS_DB, strict=False)
        return [
            audio.collect_trials(enroller, text, group, augmenter, *options) for group, *options in groups
        ]

    return {
        text: {
            population: compute_once(f"trials-{name}-{text}-{population}", partial(collect, text, population))
            for population in populations[text]
        }
        for text in features_by_text
    }


def fit_populations(trials, scores, left_out=frozenset(), **options):
    def select(trial_set):
        return trial_set.select_speakers({*trial_set.members, *trial_set.speakers} - left_out)

    populations = {
        name: [select(trial_set) for sets in groups for trial_set in sets.values()]
        for name, groups in trials.items()
    }
    return fit_calibration(populations, scores, **options)


def collect_shipped_trials(corpus, populations):
    features = SCORES | {"free": [*SCORES["free"], "cohort"]}
    return collect_populations(corpus, DEFAULT_RECIPE, load_shipped_background(), populations, features)


def make_calibrations(corpus):
    """Also writes backgrounds to build/, each calibrated without one fold of the speakers, for measuring."""
    fit = partial(fit_populations, confidence=SHIPPED_CONFIDENCE)
    populations = arrange_populations(corpus)
    trials = collect_shipped_trials(corpus, populations)
    calibrations = {DEFAULT_RECIPE: {text: fit(trials[text], SCORES[text]) for text in SCORES}}
    without_gmm = {text: fit(trials[text], ["embedding", "template"]) for text in ("digits", "phrase")}
    write_shipped("calibrations", calibrations | dict.fromkeys(DOOR_RECIPES[1:], without_gmm))
    for recipe in DOOR_RECIPES[1:]:
        background = load_shipped_background(recipe)
        papers = collect_populations(
            corpus, recipe, background, select_few_speakers(populations), {"free": ["gmm"]}
        )
        calibrations[recipe] = without_gmm | {"free": fit(papers["free"], ["gmm"])}
    write_shipped("calibrations", calibrations)
    cosines = {
        text: max(
            measure_impostor_cosine(sets["quiet", "quiet"])
            for groups in trials[text].values()
            for sets in groups
        )
        for text in SCORES
    }
    write_shipped("impostor-cosines", cosines)
    for fold in range(FOLD_COUNT):
        left_out = list_fold(corpus, fold)
        digit_check, phrase_check = fit_text_checks(corpus, left_out)
        fitted = {text: fit(trials[text], SCORES[text], left_out) for text in SCORES}
        background = replace(
            load_shipped_background(), calibrations=fitted, digit_check=digit_check, phrase_check=phrase_check
        )
        (BUILD_DIRECTORY / f"without-fold-{fold}.model").write_bytes(model_file.encode_model(background))


def make_legacy_calibrations(corpus):
    """A GMM that an owner trained gets the calibration of the weakest that `voxlatch background` allowed."""
    populations, shipped = select_few_speakers(arrange_populations(corpus)), load_shipped_background()

    def fit_legacy(name, gmm, frame_encoder, features_by_text):
        background = replace(shipped, embedder=None, gmm=gmm, frame_encoder=frame_encoder)
        trials = collect_populations(corpus, f"legacy-{name}", background, populations, features_by_text)
        for groups in (groups for by_population in trials.values() for groups in by_population.values()):
            for trial_set in (trial_set for sets in groups for trial_set in sets.values()):
                apply_unknown_noise(trial_set)
        return trials

    fit = partial(fit_populations, measures=LEGACY_MEASURES)
    by_gmm, templates_only = {}, {}
    converters = {
        name: read_stored_background(FIXTURE_DIRECTORY / name, read_manifest(FIXTURE_DIRECTORY / name))
        for name in ("roster-1", "roster-2", "roster-1-fused", "roster-1-pca-ggmm")
    }
    for name, converter in converters.items():
        is_default = converter.stored.recipe == DEFAULT_RECIPE
        texts = ("digits", "phrase")[: converter.format * is_default]
        features = {"free": ["gmm"]} | {text: ["gmm", "template"] for text in texts}
        trials = fit_legacy(name, converter.gmm, converter.frame_encoder, features)
        by_gmm[converter.gmm_digest] = {text: fit(trials[text], features[text]) for text in features}
        if is_default:
            templates_only[converter.format] = {text: fit(trials[text], ["template"]) for text in texts}
    few_speakers = list(
        read_speech_by_speaker(sorted(corpus.glob("background/libri-*"))[:MIN_CALIBRATION_SPEAKERS]).values()
    )
    for recipe in DOOR_RECIPES:
        if recipe == DEFAULT_RECIPE:
            gmm = SupervectorTrainer(few_speakers, [], Augmenter()).fit_background(())
        else:
            gmm = fit_speaker_gmm_background(recipe, few_speakers, np.random.default_rng(0))
            trials = fit_legacy(
                recipe,
                shipped_gmm := load_shipped_background(recipe).gmm,
                shipped.frame_encoder,
                {"free": ["gmm"]},
            )
            by_gmm[legacy.compute_gmm_digest(shipped_gmm)] = {"free": fit(trials["free"], ["gmm"])}
        trials = fit_legacy(f"own-{recipe}", gmm, shipped.frame_encoder, {"free": ["gmm"]})
        by_gmm[recipe] = {"free": fit(trials["free"], ["gmm"])}
    speakers, digit_checks = list(read_word_corpus(corpus / "digits").items()), {}
    for version, speaker_interval in ((1, 2), (2, 1)):
        recognizer = Enroller(converters[f"roster-{version}"].convert_background()).recognizer
        collect = partial(
            checks.collect_margins, recognizer, dict(speakers[::speaker_interval]), build_augmenter(corpus)
        )
        digit_checks[version] = checks.fit_digit_check(compute_once(f"margins-{version}", collect))
    greetings = compute_once(
        "greetings-2",
        lambda: collect_greetings(corpus, recognizer, compute_legacy_phrase_features),
    )
    fitted = legacy.LegacyCalibrations(
        by_gmm, templates_only, digit_checks, checks.fit_phrase_check(greetings)
    )
    legacy.CALIBRATIONS_PATH.write_bytes(model_file.encode_model(fitted))


STEPS = {
    "frame-encoder": make_frame_encoder,
    "speech-detector": make_speech_detector,
    "gmm": make_gmm,
    "papers-gmms": make_papers_gmms,
    "closed-set-ubm": make_closed_set_ubm,
    "text-checks": make_text_checks,
    "calibrations": make_calibrations,
    "legacy-calibrations": make_legacy_calibrations,
    "legacy-child-margins": raise_legacy_digit_thresholds,
}

if __name__ == "__main__":
    BUILD_DIRECTORY.mkdir(exist_ok=True)
    for step in sys.argv[2:] or STEPS:
        STEPS[step](Path(sys.argv[1]))
