import copy

import torch
from sklearn.metrics import r2_score
from torch import nn

from course_utils.training import predict
from tests.answers import right, wrong


def rmse(a, b):
    return nn.functional.mse_loss(a, b).item() ** 0.5


def layer(weight, bias):
    made = nn.Linear(weight.shape[1], 1)
    made.weight, made.bias = nn.Parameter(weight), nn.Parameter(bias)
    return made


def blanked(x, columns, value=None):
    x = x.clone()
    x[:, columns] = x[:, columns].mean(dim=0) if value is None else value
    return x


@right("r_squared")
def _(prediction, y):
    return r2_score(y, prediction)


@right("r_squared")
def _(prediction, y):
    return 1 - float(((y - prediction.view_as(y)) ** 2).sum() / ((y - y.mean()) ** 2).sum())


@wrong("r_squared", "broadcast")
def _(prediction, y):
    return 1 - float(((y - prediction) ** 2).sum() / ((y - y.mean()) ** 2).sum())


@wrong("r_squared", "sample_variance")
def _(prediction, y):
    return 1 - rmse(prediction.flatten(), y.flatten()) ** 2 / y.var().item()


@wrong("r_squared", "variance_of_predictions")
def _(prediction, y):
    return r2_score(prediction, y)


@wrong("r_squared", "share_left_over")
def _(prediction, y):
    return 1 - r2_score(y, prediction)


@wrong("r_squared")
def _(prediction, y):
    return max(0.0, r2_score(y, prediction))


@wrong("r_squared")
def _(prediction, y):
    return torch.stack([prediction.flatten(), y.flatten()]).corrcoef()[0, 1].item() ** 2


@right("residuals_by_group")
def _(prediction, y, groups):
    return torch.stack([(y[rows] - prediction[rows]).mean() for rows in prediction.argsort().chunk(groups)])


@right("residuals_by_group")
def _(prediction, y, groups):
    values, order = prediction.sort()
    return y[order].reshape(groups, -1).mean(1) - values.reshape(groups, -1).mean(1)


@wrong("residuals_by_group", "sign_reversed")
def _(prediction, y, groups):
    return (prediction - y)[prediction.argsort()].view(groups, -1).mean(1)


@wrong("residuals_by_group", "not_sorted")
def _(prediction, y, groups):
    return (y - prediction).view(groups, -1).mean(1)


@wrong("residuals_by_group", "sorted_by_target")
def _(prediction, y, groups):
    return (y - prediction)[y.argsort()].view(groups, -1).mean(1)


@wrong("residuals_by_group", "dealt_out")
def _(prediction, y, groups):
    return (y - prediction)[prediction.argsort()].view(-1, groups).mean(0)


@wrong("residuals_by_group")
def _(prediction, y, groups):
    return (y.sort().values - prediction.sort().values).view(groups, -1).mean(1)


@right("report_rmse")
def _(outputs, y, mean, std):
    return std * rmse(outputs, (y - mean) / std)


@right("report_rmse")
def _(outputs, y, mean, std):
    return rmse(y - mean, std * outputs)


@wrong("report_rmse", "standardised_units")
def _(outputs, y, mean, std):
    return rmse(outputs, (y - mean) / std)


@wrong("report_rmse", "mean_added_to_error")
def _(outputs, y, mean, std):
    return rmse(outputs, (y - mean) / std) * std + mean


@wrong("report_rmse", "mean_forgotten")
def _(outputs, y, mean, std):
    return rmse(outputs * std, y)


@wrong("report_rmse", "undone_in_wrong_order")
def _(outputs, y, mean, std):
    return rmse((outputs + mean) * std, y)


@right("absorb_scale")
def _(head, mean, std):
    return layer(head.weight * std, head.bias * std + mean)


@right("absorb_scale")
def _(head, mean, std):
    made = nn.Linear(head.in_features, 1)
    made.load_state_dict({"weight": std * head.weight, "bias": head(torch.zeros(head.in_features)) * std + mean})
    return made


@wrong("absorb_scale", "changed_head")
def _(head, mean, std):
    head.load_state_dict({"weight": std * head.weight, "bias": head.bias * std + mean})
    return copy.deepcopy(head)


@wrong("absorb_scale", "bias_not_scaled")
def _(head, mean, std):
    return layer(head.weight * std, head.bias + mean)


@wrong("absorb_scale", "mean_scaled")
def _(head, mean, std):
    return layer(head.weight * std, (head.bias + mean) * std)


@right("feature_costs")
def _(model, x, y):
    return [rmse(predict(model, blanked(x, i)), y) - rmse(predict(model, x), y) for i in range(x.shape[1])]


@right("feature_costs")
def _(model, x, y):
    model = copy.deepcopy(model).eval()
    errors = [rmse(model(torch.where(mask, x.mean(0), x)), y) for mask in torch.eye(x.shape[1]).bool()]
    return [error - rmse(model(x), y) for error in errors]


@wrong("feature_costs", "damage_piles_up")
def _(model, x, y):
    return [rmse(model(blanked(x, slice(i + 1))), y) - rmse(model(x), y) for i in range(x.shape[1])]


@wrong("feature_costs", "set_to_zero")
def _(model, x, y):
    return [rmse(model(blanked(x, i, 0)), y) - rmse(model(x), y) for i in range(x.shape[1])]


@wrong("feature_costs", "intact_not_subtracted")
def _(model, x, y):
    return [rmse(predict(model, blanked(x, i)), y) for i in range(x.shape[1])]


@wrong("feature_costs", "training_mode")
def _(model, x, y):
    return [rmse(model(blanked(x, i)), y) - rmse(model(x), y) for i in range(x.shape[1])]
