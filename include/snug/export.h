#pragma once

#define SNUG_API __attribute__((visibility("default")))
