import json
import shutil

from scripts import migration_tables, survey, survey_mmdet, tiny_detector


def test_the_generated_tables_are_current(tmp_path):
    page = shutil.copy(migration_tables.PAGE, tmp_path / "page.md")
    migration_tables.write(page)
    assert page.read_text() == migration_tables.PAGE.read_text(), "run python -m scripts.migration_tables"


def test_the_survey_covers_every_config_folder():
    surveyed = {folder: result["config"] for folder, result in json.loads(survey_mmdet.RESULTS.read_text()).items()}
    folders = [path for path in tiny_detector.CONFIGS.iterdir() if path.name not in survey.NOT_MODELS]
    assert surveyed == {folder.name: survey_mmdet.choose(folder).name for folder in folders}
