from course_tutor.checking import Exercises
from course_tutor.projects.scripts import ScriptProject

EXERCISES = Exercises("p3_train_script")

_THE_FOLDER = {
    "not_a_path": "the check got a value of type `{kind}`. Give it the name of your folder, in quotes, such as "
    '`"my_project"`.',
    "not_a_folder": '`{path}` is a file. The check needs the folder that holds both scripts, such as `"{parent}"`.',
    "missing_script": (
        "the folder `{folder}` has no `{name}`. Look at the spelling of its name. If you have not come to it yet, make "
        "an empty file of that name, and the check will try the other script."
    ),
    "huge_folder": (
        "`{folder}` holds too much: the check takes at most {files} Python files, of 1 MB in all, from a folder of at "
        "most {entries:,} entries. Give your scripts a folder of their own."
    ),
}
_RUNNING = {
    "syntax_error": (
        "Python cannot read `{script}`. Look at this line and the one before it. A script is plain Python, saved as "
        "UTF-8, with none of a notebook's `%` or `!` lines."
    ),
    "flags_refused": "`{script}` did not accept this command. Compare each of its flags with the table in the brief.",
    "unknown_name": (
        "`{script}` uses a name that it does not know. A script starts with nothing: it cannot see the notebook's "
        "imports or variables, nor those of another file unless it imports them."
    ),
    "waits_for_input": (
        "`{script}` waits for somebody to type. A long run has nobody at the keyboard, so all that it needs to know "
        "must come from its flags."
    ),
    "folder_not_made": (
        "`train.py` could not write to its run folder. Neither the folder that `--out` names nor the folder above it "
        "is there when the script starts."
    ),
    "fixed_path": (
        "`train.py` looks for a file that is not there. The check copies only your Python files, and names its own "
        "data file and run folder in the command. Does each path in your script come from a flag?"
    ),
    "trains_on_import": (
        "`predict.py` imports `train.py`, and that import starts the work of `train.py`. An import runs every line at "
        "the top level of a file. Which of them should run only when the file itself is the script?"
    ),
    "predict_needs_more": (
        "`predict.py` looks for a file that is not there. It is run as it would be on another machine, with your "
        "Python files, the run folder and the new pictures, and without the training data. Is all that it needs in "
        "the folder that `--run` names?"
    ),
    "checkpoint_refused": (
        "`torch.load` in `{script}` refuses the checkpoint, because it holds a value of type `{kind}`. "
        "It accepts tensors, and "
        "Python's own numbers, strings, lists and dictionaries. Which part of what you save is something else?"
    ),
    "flag_is_text": (
        "`{script}` has a string where it needs a path or a number. Everything on a command line is text. If the value "
        "comes from a flag, what is that flag's `type`?"
    ),
    "wrong_dtype": (
        "in `{script}`, a tensor has the wrong dtype. NumPy reads a file as `float64`, which torch calls Double. The "
        "layers work in `float32`, or Float, and the loss needs its labels as `int64`, or Long. Print the dtypes of "
        "your pixels and your labels."
    ),
    "weights_do_not_fit": (
        "what `{script}` gives to `load_state_dict` does not fit the model. Is it the model's own state dict, or the "
        "whole checkpoint? And is the model built with the same layers as the one that was saved?"
    ),
    "crashed": "`{script}` stopped with exit code {code}.",
    "out_of_time": (
        "it was stopped after {seconds} seconds, which is all that the check allows for its seven runs together. Time "
        "one run of your own. Does it end, and within a few seconds?"
    ),
}
_THE_RUN_FOLDER = {
    "no_run_folder": (
        "`train.py` ended without an error, and there is no folder where `--out` points. Have you saved the file, is "
        "its main function ever called, and does that use the flag?"
    ),
    "file_not_written": "`{script}` ended without writing `{name}` in the place that its flags name.",
    "bad_settings": "`settings.json` does not hold a dictionary in JSON, as `json.dumps` writes one.",
    "wrong_setting": (
        "`settings.json` does not record `{name}` as the number that this command means. Look at that flag's `type` "
        "and `default`, and at what you write to the file."
    ),
    "settings_come_late": (
        "a run that was killed has no `settings.json`, so nobody could tell how to resume it. When is it written?"
    ),
    "bad_log": "`log.csv` is not in the brief's format, `epoch,train_loss,valid_accuracy`: {problem}.",
    "not_finite": (
        "`{name}` holds NaN or infinity. If the very first loss is NaN, look for a division by zero: some pixels are 0 "
        "in every picture. If the loss grows first, look at the learning rate."
    ),
    "wrong_epochs": (
        "after this command, the log should list the epochs from 1 to {epochs}, and it lists others. Look at where "
        "your loop starts and stops, and at how the log is opened."
    ),
}
_PREDICTING = {
    "bad_predictions": "what `predict.py` wrote is not in the brief's format, `label,probability`: {problem}.",
    "data_ignored": (
        "your predictions do not come from the check's data file. That file gives each digit another label, and your "
        "model still answers with the usual ones. Does `train.py` read `--data`, and does `predict.py` read `--run`?"
    ),
    "random_predictions": (
        "the same picture was in the file twice, and `predict.py` gave it two different answers. Something in the "
        "model is still random. Which mode is a newly built model in?"
    ),
    "predict_disagrees": (
        "your log ends at a validation accuracy of {claimed:.1%}, but `predict.py` labels only {accuracy:.1%} of the "
        "new pictures correctly. Does it load the trained weights, prepare the pixels exactly as `train.py` does, and "
        "keep the pictures in their order?"
    ),
    "too_inaccurate": (
        "the model labels {accuracy:.1%} of the new pictures correctly, and needs {needed:.0%}. Its training loss went "
        "from {first:.3g} to {last:.3g}, and an even guess has a loss of 2.3. If yours hardly fell, or rose, look at "
        "the lines of the loop, the scale of the pixels and your default for `--lr`. If it ended near 0, look at which "
        "examples you train on, and at what `predict.py` loads."
    ),
    "depends_on_other_pictures": (
        "`predict.py` was run twice with one model, and gave a picture another answer when other pictures were in the "
        "file with it. Does anything, in the model or before it, use the statistics of the pictures at hand?"
    ),
}
_SEEDS_AND_FLAGS = {
    "generator_not_seeded": (
        "two runs of the same command wrote different logs. Training draws from the generator of `{name}`, and its "
        "state differed between them. Where does it get its seed?"
    ),
    "not_repeatable": (
        "two runs of the same command wrote different logs. Look at what is random before the first epoch, such as "
        "the split and the model's first weights. Does each come after a seed that reaches it?"
    ),
    "seed_ignored": "the seeds 0 and {seed} gave the same log. Follow `--seed` from the parser to the generators.",
    "lr_ignored": (
        "this learning rate is far too small to learn with, and the model learned all the same. Follow `--lr` from "
        "the parser to the optimizer, and to the scheduler if you have one."
    ),
}
_RESUMING = {
    "not_atomic": (
        "`checkpoint.pt` is written in place: no finished file was ever renamed to it. A kill in the middle of a save "
        'would leave neither the old checkpoint nor the new. Chapter 11 shows this, in "A crash while saving".'
    ),
    "checkpoint_deleted": (
        "the old `checkpoint.pt` is gone before the new one takes its name. A kill between the two would leave none. "
        "Which single call does both at once?"
    ),
    "saves_too_rarely": (
        "in {epochs} epochs, the number of checkpoints saved was {saves}. A kill would cost all the epochs since the "
        "last one. Where in your loop is it saved, and on what condition?"
    ),
    "log_comes_late": (
        "when the last checkpoint was saved, the log on the disk had {logged} of its {epochs} epochs. Nobody could "
        "follow the run in it. What you write to an open file waits in memory until the file is flushed or closed."
    ),
    "starts_afresh": (
        "with `--resume`, your script saved {saves} more checkpoints, so it went through the finished epochs again. "
        "How does the loop know where to start?"
    ),
    "log_doubled": (
        "the resumed run's log has epoch {epoch:g} twice. The run was killed {moment}. At which epoch does the loop "
        "start again, and what does the log hold by then?"
    ),
    "log_overwritten": (
        "the resumed run's log starts at epoch {epoch:g}. The lines from before the kill are gone. What happens to a "
        "file when it is opened for writing?"
    ),
    "log_has_a_gap": (
        "the resumed run's log lacks epoch {epoch:g}. The run was killed {moment}. At which epoch does the loop start "
        "again, and from where could it get a line that was never written?"
    ),
    "optimizer_not_restored": (
        "the resumed run leaves the unbroken one, and its optimizer started from nothing. An optimizer remembers the "
        "earlier gradients. Is its state saved, and is it loaded?"
    ),
    "resumes_at_wrong_epoch": (
        "the resumed run ends after {steps} steps of the optimizer, and the unbroken one after {expected}. Is the "
        "number in your checkpoint that of the last finished epoch or of the next, and which does the loop take it for?"
    ),
    "weights_not_restored": (
        "after resuming, the loss is back near where it began. Are the saved weights loaded into the model that goes "
        "on training?"
    ),
    "generator_not_restored": (
        "the resumed run leaves the unbroken one, and draws other random numbers from the generator of `{name}`. Is "
        "its state saved, and is it restored after everything else that seeds it or draws from it?"
    ),
    "schedule_not_restored": (
        "the resumed run leaves the unbroken one, and has a learning rate of {lr:.3g} where that has {expected:.3g}. "
        "The optimizer holds the present rate, and the scheduler how far it has come. Are both saved after the "
        "scheduler's step, and loaded after both are built?"
    ),
    "resumed_run_differs": "the resumed run leaves the unbroken one. {cause}",
    "resumed_model_differs": (
        "the resumed run has the same log as the unbroken one, and yet gives other predictions. Which weights does "
        "`predict.py` load? If you keep the best ones, does a resumed run know which score it has to beat?"
    ),
}

EXERCISES.add(
    ScriptProject,
    seconds=240,
    section="The steps",
    mistakes=_THE_FOLDER | _RUNNING | _THE_RUN_FOLDER | _PREDICTING | _SEEDS_AND_FLAGS | _RESUMING,
    hints=[
        "Grow the program in small steps, and run it after each. Start from `savings.py`: give it the six flags of "
        "`train.py`, and let `main` do no more than `print(vars(args))`.",
        "Write small functions above `main`: one that reads a CSV file and scales its pixels, one that builds the "
        "model, one that trains for an epoch, and one that measures accuracy. Once the file is a `float32` tensor, the "
        "pixels are `table[:, :64] / 16` and the labels are `table[:, 64].long()`. You can copy `make_model` from "
        "chapter 11, and the loop from chapter 07.",
        "In `main`, make the folder with `Path(args.out).mkdir(parents=True, exist_ok=True)`, and write "
        "`settings.json`. Then call `torch.manual_seed(args.seed)`, and only after that split the data and build the "
        "model. `train_test_split` needs a `random_state` of its own.",
        "Keep a list, `history`, with a line of text for each finished epoch. After each epoch, append to it, and "
        "write the whole of `log.csv` anew: the header, and then every line of the list.",
        'Copy `save_safely` from chapter 11, "A crash while saving". After each epoch, use it to save a dictionary '
        "with the state dicts of the model and the optimizer, `torch.get_rng_state()` and `history`. A scheduler or a "
        "`torch.Generator` of your own goes in too.",
        "`predict.py` imports the functions that build the model and read a file. It loads the checkpoint's weights, "
        "calls `model.eval()`, and then `probabilities, labels = model(x).softmax(dim=1).max(dim=1)`. `tolist()` "
        "turns each into plain numbers. The function that reads a file must cope with one that has no labels.",
        "For `--resume`, build everything as for a new run. Then load each part of the checkpoint into its owner, and "
        "call `torch.set_rng_state` last. Write the log from the loaded `history`. One loop then serves both cases: "
        "`for epoch in range(len(history) + 1, args.epochs + 1)`.",
    ],
    why=(
        "A new run and a resumed run take the same path: both build everything, and the resumed one then loads the "
        "checkpoint over it. The log is always written from the history in the checkpoint, so it cannot gain or lose "
        "an epoch in a kill. One global generator makes the first weights, the shuffles and dropout, so there is one "
        "state to save. `predict.py` imports the model and the scaling, and so cannot disagree with `train.py` about "
        "either."
    ),
)
