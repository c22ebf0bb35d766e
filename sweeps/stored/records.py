"""The records of a study's policy files and skeletons as its folder keeps them. Reading one runs nothing."""

import hashlib
import json
from pathlib import Path
from typing import Any

from sim_engine import InputError
from sim_engine.base.atomic import write_file
from sim_engine.base.privacy import note_read
from sim_engine.programs.record import Question, Record, digests_in


def _record_file(inputs: Path, number: int) -> Path:
    return inputs / f"program-{number}.json"


def _copy_file(inputs: Path, digest: str, name: str) -> Path:
    return inputs / "read" / f"{digest[:16]}-{name[-100:]}"


def write_record(inputs: Path, number: int, record: Record) -> None:
    for digest, name in digests_in(record.answers.items()).items():
        if not (path := _copy_file(inputs, digest, name)).exists():
            write_file(path, record.contents[digest])
    answers = [[*question, answer] for question, answer in record.answers.items()]
    content = {"file": record.file, "digest": record.digest, "libraries": record.libraries, "answers": answers}
    write_file(_record_file(inputs, number), json.dumps(content, indent=1) + "\n")


def read_record(inputs: Path, number: int) -> Record:
    """Read a record, without the contents of the files that it lists."""
    path = _record_file(inputs, number)
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        record = Record(content["file"])
        record.digest, record.libraries = content["digest"], content["libraries"]
        for verb, subject, detail, answer in content["answers"]:
            record.answers[Question(verb, subject, detail)] = answer
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Restore it from a copy.") from None
    return record


def restore_record(inputs: Path, number: int) -> Record:
    """Read a record with its files. Libraries cannot be copied, so their versions are those of this computer."""
    record = read_record(inputs, number)
    for digest, name in digests_in(record.answers.items()).items():
        path = _copy_file(inputs, digest, name)
        if not path.is_file() or hashlib.sha256(content := path.read_bytes()).hexdigest() != digest:
            raise InputError(f"{path} is missing or has changed since the study ran. Restore it from a copy.")
        note_read(path)
        record.contents[digest] = content
    for question in [question for question in record.answers if question.verb == "library"]:
        record.answers[question] = record.look(question)
    record.is_orphan = record.look(Question("kind", record.key(record.file))) is None
    return record
