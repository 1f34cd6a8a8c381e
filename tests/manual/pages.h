#pragma once

// What the manual's snippets may take for granted.

#include <lacuna/lacuna.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>

using Pages = std::map<std::string, void (*)()>;

template <class Statement>
void expect_error(const Statement& statement) {
  try {
    statement();
  } catch (const lacuna::Error&) {
    return;
  }
  throw std::logic_error("a line that is marked to raise did not");
}
