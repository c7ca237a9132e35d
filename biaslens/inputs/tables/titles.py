"""The usual titles of a table's columns."""

import re

# What export scripts call each column, the surest first, without case or punctuation.
FILE = (
    *("filename", "imgfilename", "imagefilename", "filepath", "imagepath", "imgpath", "relativepath", "relpath"),
    *("path", "file", "imagefile", "imgfile", "imagename", "imgname", "fname", "filenames", "image", "img"),
    *("photo", "picture", "imageid", "imgid", "name", "id"),
)
TRUTH = ("truelabel", "trueclass", "groundtruth", "groundtruthlabel", "gtlabel", "gt", "ytrue", "actual", "actuallabel")
LABEL = (
    *(*TRUTH, "label", "labelname", "classname", "classlabel", "class", "labels", "category", "target", "truth"),
    *("y", "choice"),
)
PREDICTED = (
    *("predicted", "prediction", "pred", "predictedlabel", "predictedclass", "predlabel", "predclass", "ypred"),
    *("top1", "argmax", "predictionslabel", "predictionlabel"),
)
OF_TRUE_CLASS = ("trueclassprobability", "trueclassprob", "trueprob", "probtrue", "ptrue")
CONFIDENCE = ("confidence", *OF_TRUE_CLASS, "conf")


def key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())
